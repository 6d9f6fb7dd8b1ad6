// What every processor's file starts with. That file defines the macros `safepoint` and `call_resolver`.

.macro function name
    .p2align 4
    .globl cilica_\name
    .hidden cilica_\name
    .type cilica_\name, %function
cilica_\name:
.endm

.macro label name
    .globl cilica_\name
    .hidden cilica_\name
cilica_\name:
.endm

.macro stub name, handler
    function \name
    safepoint \handler, 0
    ret
.endm

.macro safepoint_stubs
    stub poll, {on_poll}
    stub call_tick, {on_call_tick}
    stub loop_tick, {on_loop_tick}
    stub bind_slot, {on_bind_slot}
    stub bind_word, {on_bind_word}
    stub allocate, {on_allocate}
    stub trap, {on_trap}
    stub deoptimize, {on_deoptimize}
    call_resolver compile, {on_compile}
    call_resolver fill_virtual_slot, {on_virtual_slot}
    call_resolver bind_callee, {on_bind_callee}
    call_resolver dispatch_miss, {on_dispatch_miss}
.endm
