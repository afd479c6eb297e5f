;; Added to the JavaScript engine's component, so that the host can read and write its memory.
;; The stack comes first in that memory and grows down. Between calls it holds nothing, so it serves as scratch.

(core module $copier
  (import "main" "memory" (memory 0))
  (import "main" "__stack_pointer" (global $stack_end (mut i32)))
  ;; The element of `restore`'s list that is being passed in. Each is an offset, a pointer and a length.
  (global $element (mut i32) (i32.const 0))

  (func $size (result i32) (i32.shl (memory.size) (i32.const 16)))

  (func (export "save") (result i32)
    (local $result i32)
    (local.set $result (i32.sub (global.get $stack_end) (i32.const 12)))
    (i32.store (local.get $result) (global.get $stack_end))
    (i32.store offset=4 (local.get $result) (global.get $stack_end))
    (i32.store offset=8 (local.get $result) (i32.sub (call $size) (global.get $stack_end)))
    (local.get $result))

  ;; The canonical ABI allocates the list, and then for each element stores the offset and allocates the bytes.
  ;; Answering with that offset has it copy them straight into place.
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

  (func (export "restore") (param i32 i32)))

(core instance $copier (instantiate $copier (with "main" (instance $main))))

;; All of the memory above the stack, and where that starts.
(func (export "save") (result (tuple u32 (list u8)))
  (canon lift (core func $copier "save") (memory $memory)))

;; Writes runs of bytes at their offsets, and grows the memory to hold them. Once an instance, before anything else.
(func (export "restore") (param "runs" (list (tuple u32 (list u8))))
  (canon lift (core func $copier "restore") (memory $memory) (realloc (core func $copier "place"))))
