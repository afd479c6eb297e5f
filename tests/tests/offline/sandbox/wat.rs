//! Builds small guests from the WebAssembly text format. A test supplies the instructions of the hook's body.

use wasmcontroller_sandbox::Module;

use super::module;

/// A WASI command. `$write` writes a range of memory to a file descriptor. The text `{}oh no\n` is at address 64.
pub fn command(declarations: &str, body: &str) -> Module {
    let imports = [
        ("args_get", "i32 i32"),
        ("clock_time_get", "i32 i64 i32"),
        ("environ_sizes_get", "i32 i32"),
        ("fd_prestat_get", "i32 i32"),
        ("fd_read", "i32 i32 i32 i32"),
        ("fd_write", "i32 i32 i32 i32"),
        ("poll_oneoff", "i32 i32 i32 i32"),
        ("random_get", "i32 i32"),
    ];
    let import = |(name, params)| {
        format!(r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} (param {params}) (result i32)))"#)
    };
    let text = format!(
        r#"(module {imports}
          (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
          (memory (export "memory") 2)
          (data (i32.const 64) "{{}}oh no\n")
          (func $write (param $fd i32) (param $at i32) (param $left i32)
            (loop $more
              (i32.store (i32.const 0) (local.get $at))
              (i32.store (i32.const 4) (local.get $left))
              (drop (call $fd_write (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 8)))
              (local.set $at (i32.add (local.get $at) (i32.load (i32.const 8))))
              (br_if $more (local.tee $left (i32.sub (local.get $left) (i32.load (i32.const 8)))))))
          (func $sleep (param $nanos i64)
            (i32.store (i32.const 144) (i32.const 1))
            (i64.store (i32.const 152) (local.get $nanos))
            (drop (call $poll_oneoff (i32.const 128) (i32.const 192) (i32.const 1) (i32.const 8))))
          {PRINT} {declarations}
          (func (export "_start") {body} (call $write (i32.const 1) (i32.const 1024) (global.get $printed))))"#,
        imports = imports.map(import).concat(),
    );
    module("hook.wasm", wat::parse_str(text).unwrap())
}

/// `$print` adds a number to the response, as 16 hex digits and a space.
const PRINT: &str = r#"
    (global $printed (mut i32) (i32.const 0))
    (data (i32.const 96) "0123456789abcdef")
    (func $put (param i32)
      (i32.store8 offset=1024 (global.get $printed) (local.get 0))
      (global.set $printed (i32.add (global.get $printed) (i32.const 1))))
    (func $print (param $number i64) (local $digits i32)
      (loop $more
        (local.set $number (i64.rotl (local.get $number) (i64.const 4)))
        (call $put (i32.load8_u offset=96 (i32.and (i32.wrap_i64 (local.get $number)) (i32.const 15))))
        (br_if $more (i32.lt_u (local.tee $digits (i32.add (local.get $digits) (i32.const 1))) (i32.const 16))))
      (call $put (i32.const 32)))"#;

/// Parses a response that was written with `$print`.
pub fn numbers(response: &str) -> Vec<u64> {
    response.split_whitespace().map(|hex| u64::from_str_radix(hex, 16).unwrap()).collect()
}

/// A component of the world `controller` that lists one hook. The body may `return` a result from `$ok` or `$fail`.
pub fn component(hook: &str, body: &str) -> Module {
    let text = format!(
        r#"(component
          (import "wasmcontroller:controller/host@1.0.0" (instance $host
            (type $levels (enum "debug" "info" "warn" "error"))
            (export "level" (type $level (eq $levels)))
            (export "log" (func (param "level" $level) (param "message" string)))
            (export "now" (func (result u64)))
            (export "random-bytes" (func (param "length" u32) (result (list u8))))))
          (import "wasi:io/poll@0.2.0" (instance $poll
            (export "pollable" (type $pollable (sub resource)))
            (export "[method]pollable.block" (func (param "self" (borrow $pollable))))))
          (alias export $poll "pollable" (type $pollable))
          (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
            (export "pollable" (type $timer (eq $pollable)))
            (export "now" (func (result u64)))
            (export "subscribe-duration" (func (param "when" u64) (result (own $timer))))))
          (import "wasi:random/random@0.2.0" (instance $random (export "get-random-u64" (func (result u64)))))
          (import "wasi:random/insecure@0.2.0" (instance $insecure
            (export "get-insecure-random-u64" (func (result u64)))))
          (import "wasi:random/insecure-seed@0.2.0" (instance $seed
            (export "insecure-seed" (func (result (tuple u64 u64))))))

          (core module $Heap
            (memory (export "memory") 32)
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 8192)))
          (core instance $heap (instantiate $Heap))
          (alias core export $heap "memory" (core memory $memory))
          (alias core export $heap "realloc" (core func $realloc))
          (core func $log (canon lower (func $host "log") (memory $memory)))
          (core func $now (canon lower (func $host "now")))
          (core func $random_bytes (canon lower (func $host "random-bytes") (memory $memory) (realloc $realloc)))
          (core func $block (canon lower (func $poll "[method]pollable.block")))
          (core func $monotonic (canon lower (func $clock "now")))
          (core func $timer (canon lower (func $clock "subscribe-duration")))
          (core func $secure (canon lower (func $random "get-random-u64")))
          (core func $insecure (canon lower (func $insecure "get-insecure-random-u64")))
          (core func $seed (canon lower (func $seed "insecure-seed") (memory $memory)))

          (core module $Main
            (import "heap" "memory" (memory 32))
            (import "" "log" (func $log (param i32 i32 i32)))
            (import "" "now" (func $now (result i64)))
            (import "" "random_bytes" (func $random_bytes (param i32 i32)))
            (import "" "block" (func $block (param i32)))
            (import "" "monotonic" (func $monotonic (result i64)))
            (import "" "timer" (func $timer (param i64) (result i32)))
            (import "" "secure" (func $secure (result i64)))
            (import "" "insecure" (func $insecure (result i64)))
            (import "" "seed" (func $seed (param i32)))
            (data (i32.const 64) "{{}}oh no\n")
            (data (i32.const 32) "\28\00\00\00\01\00\00\00\30\00\00\00\{length:02x}\00\00\00{hook}")
            {PRINT}
            (func $ok (param $at i32) (param $length i32) (result i32)
              (i32.store (i32.const 20) (local.get $at))
              (i32.store (i32.const 24) (local.get $length))
              (i32.const 16))
            (func $fail (param $case i32) (param $at i32) (param $length i32) (result i32)
              (i32.store (i32.const 16) (i32.const 1))
              (i32.store (i32.const 20) (local.get $case))
              (i32.store (i32.const 24) (local.get $at))
              (i32.store (i32.const 28) (local.get $length))
              (i32.const 16))
            (func (export "implemented") (result i32) (i32.const 32))
            (func (export "hook") (param $request i32) (param $length i32) (result i32)
              {body} (call $ok (i32.const 1024) (global.get $printed))))
          (core instance $main (instantiate $Main
            (with "heap" (instance $heap))
            (with "" (instance
              (export "log" (func $log)) (export "now" (func $now)) (export "random_bytes" (func $random_bytes))
              (export "block" (func $block)) (export "monotonic" (func $monotonic)) (export "timer" (func $timer))
              (export "secure" (func $secure)) (export "insecure" (func $insecure)) (export "seed" (func $seed))))))

          (type $failure (variant (case "retry" string) (case "reject" string)))
          (func $implemented (result (list string)) (canon lift (core func $main "implemented") (memory $memory)))
          (func $hook (param "request" string) (result (result string (error $failure)))
            (canon lift (core func $main "hook") (memory $memory) (realloc $realloc)))
          (instance $reconcile
            (export "failure" (type $failure))
            (export "implemented" (func $implemented))
            (export "sync" (func $hook))
            (export "finalize" (func $hook)))
          (export "wasmcontroller:controller/reconcile@1.0.0" (instance $reconcile)))"#,
        length = hook.len(),
    );
    module("hook.wasm", wat::parse_str(text).unwrap())
}
