;; build.rs adds this to the JavaScript engine's component, so that the host can read and write the engine's memory.
;; The stack comes first in that memory and grows down. It is empty between calls, so it is used as scratch space here.

(core module $copier
  (import "main" "memory" (memory 0))
  (import "main" "__stack_pointer" (global $stack_end (mut i32)))
  ;; The address of the next element of `restore`'s list. Each element is an offset, a pointer and a length.
  (global $element (mut i32) (i32.const 0))

  (func $size (result i32) (i32.shl (memory.size) (i32.const 16)))

  (func (export "save") (result i32)
    (local $result i32)
    (local.set $result (i32.sub (global.get $stack_end) (i32.const 12)))
    (i32.store (local.get $result) (global.get $stack_end))
    (i32.store offset=4 (local.get $result) (global.get $stack_end))
    (i32.store offset=8 (local.get $result) (i32.sub (call $size) (global.get $stack_end)))
    (local.get $result))

  ;; The allocator for `restore`'s argument. The canonical ABI first allocates the list. Then, for each element, it
  ;; stores the offset and allocates the bytes. Returning that offset makes it copy the bytes to where they belong.
  (func (export "place") (param i32 i32 i32) (param $length i32) (result i32)
    (local $offset i32) (local $lacking i32)
    (if (i32.eqz (global.get $element))
      (then
        (global.set $element (i32.sub (global.get $stack_end) (local.get $length)))
        (return (global.get $element))))
    (local.set $offset (i32.load (global.get $element)))
    (global.set $element (i32.add (global.get $element) (i32.const 12)))
    (local.set $lacking (i32.sub (i32.add (local.get $offset) (local.get $length)) (call $size)))
    (if (i32.gt_s (local.get $lacking) (i32.const 0))
      (then (drop (memory.grow (i32.shr_u (i32.add (local.get $lacking) (i32.const 0xffff)) (i32.const 16))))))
    (local.get $offset))

  ;; Passing the argument has done all the work.
  (func (export "restore") (param i32 i32)))

(core instance $copier (instantiate $copier (with "main" (instance $main))))

;; Returns the offset at which the stack ends, and all of the memory from there on.
(func (export "save") (result (tuple u32 (list u8)))
  (canon lift (core func $copier "save") (memory $memory)))

;; Writes each range of bytes at its offset, and grows the memory as needed. It must be an instance's first call, and
;; must not be called twice.
(func (export "restore") (param "runs" (list (tuple u32 (list u8))))
  (canon lift (core func $copier "restore") (memory $memory) (realloc (core func $copier "place"))))
