// arm64 transitions between managed code and Rust. See mod.rs for the contracts.
//
// x14 is the cell register, x15 the scratch register and x28 the thread; x16 and x17 are always free.

.arch_extension rcpc

.macro enter_frame
    stp x29, x30, [sp, #-16]!
    mov x29, sp
.endm

.macro leave_frame
    mov sp, x29
    ldp x29, x30, [sp], #16
.endm

// The cell's data was stored before its code, and must be read after it.
.macro through_cell branch
    ldapr x16, [x14]
    \branch x16
.endm

// x19 to x27, at an address.
.macro callee_saved pair, single, base, at
    \pair x19, x20, [\base, #\at]
    \pair x21, x22, [\base, #\at + 16]
    \pair x23, x24, [\base, #\at + 32]
    \pair x25, x26, [\base, #\at + 48]
    \single x27, [\base, #\at + 64]
.endm

.macro arguments pair
    \pair x0, x1, [sp]
    \pair x2, x3, [sp, #16]
    \pair x4, x5, [sp, #32]
    \pair x6, x7, [sp, #48]
.endm

.macro vector_pair pair, first, second
    \pair q\first, q\second, [sp, #{saved_floats} + 16 * \first]
.endm

// To or from the SavedRegisters at sp.
.macro all_registers pair, single
    arguments \pair
    \pair x8, x9, [sp, #64]
    \pair x10, x11, [sp, #80]
    \pair x12, x13, [sp, #96]
    \pair x14, x15, [sp, #112]
    callee_saved \pair, \single, sp, 152
    vector_pair \pair, 0, 1
    vector_pair \pair, 2, 3
    vector_pair \pair, 4, 5
    vector_pair \pair, 6, 7
    vector_pair \pair, 8, 9
    vector_pair \pair, 10, 11
    vector_pair \pair, 12, 13
    vector_pair \pair, 14, 15
    vector_pair \pair, 16, 17
    vector_pair \pair, 18, 19
    vector_pair \pair, 20, 21
    vector_pair \pair, 22, 23
    vector_pair \pair, 24, 25
    vector_pair \pair, 26, 27
    vector_pair \pair, 28, 29
    vector_pair \pair, 30, 31
.endm

// Completes the exit record at \at, whose callee-saved words are filled or unused.
.macro publish_exit at
    add x16, x29, #16
    str x16, [sp, #\at + {exit_stack_pointer}]
    ldp x16, x17, [x29]
    str x16, [sp, #\at + {exit_frame_pointer}]
    str x17, [sp, #\at + {exit_pc}]
    add x16, sp, #\at
    str x16, [x28, #{exit}]
.endm

// Makes a frame that holds a SavedRegisters at sp.
.macro save_all
    enter_frame
    sub sp, sp, #{saved_size}
    bl .Lsave
.endm

.macro restore_all
    bl .Lrestore
    leave_frame
.endm

    .p2align 4
.Lsave:
    all_registers stp, str
    ret

.Lrestore:
    all_registers ldp, ldr
    ret

// Calls handler(thread, registers) at a safepoint; comes back only if it says to continue.
.macro safepoint handler, awaiting_call
    save_all
    mov x0, #\awaiting_call
    str x0, [sp, #{saved_awaiting_call}]
    mov x1, sp
    str x1, [sp, #{saved_exit} + {exit_all_registers}]
    publish_exit {saved_exit}
    mov x0, x28
    bl \handler
    cbnz w0, .Lresume
    restore_all
.endm

// The handler puts the cell to call in x14.
.macro call_resolver name, handler
    function \name
    safepoint \handler, 1
    through_cell br
.endm

safepoint_stubs

function native_return
    save_all
    mov x0, x28
    bl {on_native_return}
    cbnz w0, .Lresume
    restore_all
    ret

// Carries out the thread's Resumption.
.Lresume:
    mov x9, #{resumption}
    add x9, x28, x9
    ldr x12, [x9, #{resume_stack_pointer}]
    mov sp, x12
    ldr x13, [x9, #{resume_image}]
    ldr x15, [x9, #{resume_image_bytes}]
    bl .Lcopy_downwards
    callee_saved ldp, ldr, x9, 0
    ldr x29, [x9, #{resume_frame_pointer}]
    ldr x30, [x9, #{resume_return_address}]
    ldr x0, [x9, #{resume_argument}]
    ldr x16, [x9, #{resume_pc}]
    br x16

// Copies x15 bytes, a multiple of 16, from x13 to x12, starting at the end.
.Lcopy_downwards:
    cbz x15, 2f
1:  sub x15, x15, #16
    ldr q31, [x13, x15]
    str q31, [x12, x15]
    cbnz x15, 1b
2:  ret

function runtime_call
    enter_frame
    sub sp, sp, #{call_size}
    arguments stp
    stp d0, d1, [sp, #64]
    callee_saved stp, str, sp, {call_exit}
    str xzr, [sp, #{call_exit} + {exit_all_registers}]
    publish_exit {call_exit}
    mov x0, x28
    mov x1, sp
    ldr x16, [x14, #{cell_data}]
    blr x16
    cbnz w1, .Lresume
    fmov d0, x0
    callee_saved ldp, ldr, sp, {call_exit}
    leave_frame
    ret

// With x15 words of stack arguments at x9, and in x10 whether this is a thread's root. Says in x9 if it threw.
function enter
    .cfi_startproc
    enter_frame
    .cfi_def_cfa x29, 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    sub sp, sp, #{entry_fixed_bytes}
    stur x19, [x29, #-8]
    ldr x16, [x28, #{exit}]
    stur x16, [x29, #{entry_exit}]
    stur x10, [x29, #{entry_word}]
    cbz x15, 2f
    add x9, x9, x15, lsl #3
1:  ldp x16, x17, [x9, #-16]!
    stp x16, x17, [sp, #-16]!
    subs x15, x15, #2
    b.ne 1b
2:  through_cell blr
label enter_returned
    mov x9, #0
3:  ldur x16, [x29, #{entry_exit}]
    str x16, [x28, #{exit}]
    ldur x19, [x29, #-8]
    leave_frame
    ret
label enter_thrown
    mov x9, #1
    b 3b
    .cfi_endproc

// (frame size, builder, builder's argument): the builder fills the frame and says where to start.
function enter_built_frame
    enter_frame
    sub sp, sp, x0
    mov x16, x1
    mov x0, x2
    mov x1, x29
    blr x16
    br x0

function return_to_host
    leave_frame
    ret

function tail_call
    mov x13, sp
    adr x10, cilica_return_to_host
1:  ldr x11, [x29, #8]
    cmp x10, x11
    b.ne 2f
    ldr x29, [x29]
    b 1b
2:  cmp x15, x9
    b.hi 3f
    add x12, x29, #16
    bl .Lcopy_downwards
    leave_frame
    through_cell br
    // The arguments need more room: this frame becomes an adaptor, or the caller is one already.
3:  adr x10, cilica_adaptor_returned
    cmp x10, x11
    b.ne 4f
    ldr x29, [x29]
4:  sub x12, x29, x15
    bl .Lcopy_downwards
    mov sp, x12
    through_cell blr
label adaptor_returned
    leave_frame
    ret

// The halves of v8 to v15 that C expects back, just above the IncomingCall.
.macro kept_floats pair
    \pair d8, d9, [sp, #{incoming_size}]
    \pair d10, d11, [sp, #{incoming_size} + 16]
    \pair d12, d13, [sp, #{incoming_size} + 32]
    \pair d14, d15, [sp, #{incoming_size} + 48]
.endm

// Called by a native-entry thunk with the NativeEntry in x14, as a C function. To a stack walk its frame is like
// enter's. Managed code keeps x19 to x27, since no exception comes back through here.
function native_entry
    .cfi_startproc
    enter_frame
    .cfi_def_cfa x29, 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    sub sp, sp, #{entry_fixed_bytes} + 64 + {incoming_size}
    stur x28, [x29, #-8]
    .cfi_offset x28, -24
    stur x14, [x29, #{entry_word}]
    kept_floats stp
    arguments stp
    stp d0, d1, [sp, #{incoming_floats}]
    stp d2, d3, [sp, #{incoming_floats} + 16]
    stp d4, d5, [sp, #{incoming_floats} + 32]
    stp d6, d7, [sp, #{incoming_floats} + 48]
    add x16, x29, #16
    str x16, [sp, #{incoming_stack}]
    str x8, [sp, #{incoming_result_pointer}]
    mov x0, x14
    mov x1, sp
    bl {on_native_entry}
    cbz x0, 1f
    mov x28, x0
    ldr x16, [x28, #{exit}]
    stur x16, [x29, #{entry_exit}]
    ldur x14, [x29, #{entry_word}]
    add x14, x14, #{native_entry_cell}
    ldapr x14, [x14]
    mov x0, sp
    through_cell blr
label native_entry_returned
    ldur x16, [x29, #{entry_exit}]
    str x16, [x28, #{exit}]
    mov w16, #{mode_native}
    add x17, x28, #{mode}
    stlr w16, [x17]
    ldur x28, [x29, #-8]
1:  kept_floats ldp
    ldp x0, x1, [sp, #{incoming_results}]
    ldp d0, d1, [sp, #{incoming_float_results}]
    ldp d2, d3, [sp, #{incoming_float_results} + 16]
    leave_frame
    ret
    .cfi_endproc

function unbox_and_call
    add x0, x0, #8
    ldr x14, [x14, #{cell_data}]
    through_cell br

// Looks \key up in the dispatch cache of the type in x9. Falls through with the value in x9, which was stored before
// its key and so is read after it.
.macro probe key, key32, miss
    ldr x15, [x9, #{dispatch_cache}]
    movz w16, #{cache_multiplier} & 0xFFFF
    movk w16, #({cache_multiplier} >> 16) & 0xFFFF, lsl #16
    mul w9, \key32, w16
    lsr w9, w9, #{cache_shift}
    ldr w10, [x15], #16
8:  and w9, w9, w10
    add x17, x15, x9
    ldapr x16, [x17]
    cmp x16, \key
    b.eq 9f
    cbz x16, \miss
    add w9, w9, #16
    b 8b
9:  ldr x9, [x17, #8]
.endm

function dispatch
    ldr x9, [x0]
    probe x14, w14, cilica_dispatch_miss
    mov x14, x9
    through_cell br

// The helpers below are fast paths: their cells also name a runtime call, for the rest.
function resolve_virtual
    cbz x0, cilica_runtime_call
    ldr x9, [x0]
    probe x1, w1, cilica_runtime_call
    mov x0, x9
    ret

function is_instance
    cbz x0, 1f
    ldr x9, [x0]
    probe x1, w1, cilica_runtime_call
    and x0, x0, x9
1:  ret

function cast
    cbz x0, 1f
    ldr x9, [x0]
    probe x1, w1, cilica_runtime_call
    cbz x9, cilica_runtime_call
1:  ret

function check_array_store
    cbz x1, 1f
    ldr x11, [x0]
    ldr x11, [x11, #{element_type}]
    ldr x9, [x1]
    probe x11, w11, cilica_runtime_call
    cbz x9, cilica_runtime_call
1:  ret

// Allocates x9 bytes, not yet rounded, for the type in x0.
.macro bump
    cmp x9, #{max_inline}
    b.hi cilica_runtime_call
    ldr x10, [x28, #{cursor}]
    ldr x11, [x28, #{limit}]
    add x9, x9, #7
    and x9, x9, #-8
    add x9, x10, x9
    cmp x9, x11
    b.hi cilica_runtime_call
    str x9, [x28, #{cursor}]
    str x0, [x10, #8]!
    mov x0, x10
.endm

function new_object
    ldr w9, [x0, #{base_size}]
    bump
    ret

function new_array
    cmp x1, #{max_inline}
    b.hi cilica_runtime_call
    ldrh w9, [x0]
    ldr w10, [x0, #{base_size}]
    madd x9, x9, x1, x10
    bump
    str w1, [x0, #8]
    ret

function thread_static
    ldp x9, x10, [x0]
    ldr x11, [x28, #{thread_static_count}]
    cmp x9, x11
    b.hs cilica_runtime_call
    ldr x11, [x28, #{thread_statics}]
    ldr x9, [x11, x9, lsl #3]
    cbz x9, cilica_runtime_call
    add x0, x9, x10
    ret

function write_barrier
    ldr x17, [x28, #{young_start}]
    ldr x16, [x28, #{young_size}]
    sub x14, x15, x17
    cmp x14, x16
    b.lo 2f
    // If another thread has stored here since, its own barrier covers its value, and ours is gone.
    ldr x14, [x15]
    sub x17, x14, x17
    ldr x14, [x28, #{heap_start}]
    ldr x16, [x28, #{heap_size}]
    sub x14, x15, x14
    cmp x14, x16
    b.hs 2f
    ldr x16, [x28, #{young_size}]
    cmp x17, x16
    b.hs 3f
    ubfx x17, x14, #3, #3
    mov w16, #1
    lsl w17, w16, w17
    ldr x16, [x28, #{log_bits}]
    add x14, x16, x14, lsr #6
    ldrb w16, [x14]
    tst w16, w17
    b.ne 2f
    orr w16, w16, w17
    strb w16, [x14]
1:  ldr x14, [x28, #{log_cursor}]
    str x15, [x14], #8
    str x14, [x28, #{log_cursor}]
    ldr x16, [x28, #{log_limit}]
    cmp x14, x16
    b.hs 4f
2:  ret
3:  ldr x16, [x28, #{watched_size}]
    add x15, x15, #{logged_old_value}
    cmp x17, x16
    b.lo 1b
    ret
4:  save_all
    mov x0, x28
    bl {on_log_full}
    restore_all
    ret

function record_value
    cbz w14, 3f
    lsr x16, x14, #31
    cbnz x16, 3f
.rept {value_entries}
    ldr w16, [x15], #8
    cmp w14, w16
    b.eq 2f
    cbz w16, 1f
.endr
    b 4f
1:  stur w14, [x15, #-8]
2:  sub x15, x15, #4
    b 4f
3:  add x15, x15, #8 * {value_entries}
4:  ldr w16, [x15]
    add w16, w16, #1
    str w16, [x15]
    ret
