// x86-64 transitions between managed code and Rust. See mod.rs for the contracts.

.macro store_arguments
    mov [rsp], rdi
    mov [rsp + 8], rsi
    mov [rsp + 16], rdx
    mov [rsp + 24], rcx
    mov [rsp + 32], r8
    mov [rsp + 40], r9
.endm

// Completes the exit record at \at, whose callee-saved words are filled or unused.
.macro publish_exit at
    lea rax, [rbp + 16]
    mov [rsp + \at + {exit_stack_pointer}], rax
    mov rax, [rbp]
    mov [rsp + \at + {exit_frame_pointer}], rax
    mov rax, [rbp + 8]
    mov [rsp + \at + {exit_pc}], rax
    lea rax, [rsp + \at]
    mov [r15 + {exit}], rax
.endm

// Makes a frame that holds a SavedRegisters at rsp.
.macro save_all
    push rbp
    mov rbp, rsp
    sub rsp, {saved_size}
    and rsp, -16
    mov [rsp], rax
    call .Lsave_rest
.endm

.macro restore_all
    call .Lrestore
    leave
.endm

.Lsave_rest:
    mov [rsp + 8 + 8], rcx
    mov [rsp + 8 + 16], rdx
    mov [rsp + 8 + 24], rbx
    mov [rsp + 8 + 48], rsi
    mov [rsp + 8 + 56], rdi
.irp n, 8, 9, 10, 11, 12, 13, 14
    mov [rsp + 8 + 8 * \n], r\n
.endr
    // Some processors slow down for a while after any 512-bit instruction, so none is used needlessly.
    xor eax, eax
    cmp byte ptr [rip + {keeps_512_bits}], 0
    je 1f
    mov ecx, 1
    xgetbv
    and eax, 1 << 6
    mov rcx, [rsp + 8 + 8]
    mov rdx, [rsp + 8 + 16]
1:  mov [rsp + 8 + {saved_has_512_bits}], rax
    test eax, eax
    mov rax, [rsp + 8]
    jnz 2f
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovups [rsp + 8 + {saved_floats} + 64 * \n], ymm\n
.endr
    vxorps xmm15, xmm15, xmm15
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovups [rsp + 8 + {saved_floats} + 64 * \n + 32], ymm15
.endr
    vzeroupper
    ret
2:
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovups [rsp + 8 + {saved_floats} + 64 * \n], zmm\n
.endr
    vzeroupper
    ret

.Lrestore:
    mov rax, [rsp + 8]
    mov rcx, [rsp + 8 + 8]
    mov rdx, [rsp + 8 + 16]
    mov rbx, [rsp + 8 + 24]
    mov rsi, [rsp + 8 + 48]
    mov rdi, [rsp + 8 + 56]
.irp n, 8, 9, 10, 11, 12, 13, 14
    mov r\n, [rsp + 8 + 8 * \n]
.endr
    cmp qword ptr [rsp + 8 + {saved_has_512_bits}], 0
    jne 1f
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovups ymm\n, [rsp + 8 + {saved_floats} + 64 * \n]
.endr
    ret
1:
.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmovups zmm\n, [rsp + 8 + {saved_floats} + 64 * \n]
.endr
    ret

// Calls handler(thread, registers) at a safepoint; comes back only if it says to continue.
.macro safepoint handler, awaiting_call
    save_all
    mov qword ptr [rsp + {saved_awaiting_call}], \awaiting_call
    mov [rsp + {saved_exit} + {exit_all_registers}], rsp
    publish_exit {saved_exit}
    mov rdi, r15
    mov rsi, rsp
    call \handler
    test eax, eax
    jnz .Lresume
    restore_all
.endm

// The handler puts the cell to call in r10.
.macro call_resolver name, handler
    function \name
    safepoint \handler, 1
    jmp [r10]
.endm

safepoint_stubs

function native_return
    save_all
    mov rdi, r15
    call {on_native_return}
    test eax, eax
    jnz .Lresume
    restore_all
    ret

// Carries out the thread's Resumption.
.Lresume:
    lea rbx, [r15 + {resumption}]
    mov rsp, [rbx + {resume_stack_pointer}]
    mov rcx, [rbx + {resume_image_bytes}]
    mov rsi, [rbx + {resume_image}]
    test rcx, rcx
    jz 2f
1:  vmovups xmm0, [rsi + rcx - 16]
    vmovups [rsp + rcx - 16], xmm0
    sub rcx, 16
    jg 1b
2:  mov rcx, [rbx + {resume_return_address}]
    test rcx, rcx
    jz 3f
    push rcx
3:  mov rbp, [rbx + {resume_frame_pointer}]
    mov rdi, [rbx + {resume_argument}]
    mov r11, [rbx + {resume_pc}]
    mov r12, [rbx + 8]
    mov r13, [rbx + 16]
    mov r14, [rbx + 24]
    mov rbx, [rbx]
    jmp r11

function runtime_call
    push rbp
    mov rbp, rsp
    sub rsp, {call_size}
    store_arguments
    vmovsd [rsp + 48], xmm0
    vmovsd [rsp + 56], xmm1
    mov [rsp + {call_exit}], rbx
    mov [rsp + {call_exit} + 8], r12
    mov [rsp + {call_exit} + 16], r13
    mov [rsp + {call_exit} + 24], r14
    mov qword ptr [rsp + {call_exit} + {exit_all_registers}], 0
    publish_exit {call_exit}
    mov rdi, r15
    mov rsi, rsp
    call [r10 + {cell_data}]
    test edx, edx
    jnz .Lresume
    vmovq xmm0, rax
    mov rbx, [rsp + {call_exit}]
    mov r12, [rsp + {call_exit} + 8]
    mov r13, [rsp + {call_exit} + 16]
    mov r14, [rsp + {call_exit} + 24]
    leave
    ret

function enter
    .cfi_startproc
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    sub rsp, {entry_fixed_bytes}
    mov [rbp - 8], rbx
    mov rbx, [r15 + {exit}]
    mov [rbp + {entry_exit}], rbx
    mov [rbp + {entry_word}], r12
    test r11, r11
    jz 2f
1:  push [rax + 8 * r11 - 8]
    dec r11
    jnz 1b
2:  call [r10]
label enter_returned
    xor edi, edi
3:  mov rbx, [rbp + {entry_exit}]
    mov [r15 + {exit}], rbx
    mov rbx, [rbp - 8]
    .cfi_remember_state
    leave
    .cfi_def_cfa rsp, 8
    ret
    .cfi_restore_state
label enter_thrown
    mov edi, 1
    jmp 3b
    .cfi_endproc

// (frame size, builder, builder's argument): the builder fills the frame and says where to start.
function enter_built_frame
    push rbp
    mov rbp, rsp
    sub rsp, rdi
    mov rax, rsi
    mov rdi, rdx
    mov rsi, rbp
    call rax
    jmp rax

function return_to_host
    leave
    ret

function tail_call
    vmovq xmm14, rbx
    lea rbx, [rip + cilica_return_to_host]
1:  cmp rbx, [rbp + 8]
    jne 2f
    mov rbp, [rbp]
    jmp 1b
2:  cmp r11, rax
    ja 3f
    lea rax, [rbp + 16]
    call .Lmove_arguments
    leave
    jmp [r10]
    // The arguments need more room: this frame becomes an adaptor, or the caller is one already.
3:  lea rbx, [rip + cilica_adaptor_returned]
    cmp rbx, [rbp + 8]
    jne 4f
    mov rbp, [rbp]
4:  mov rax, rbp
    sub rax, r11
    call .Lmove_arguments
    mov rsp, rax
    call [r10]
label adaptor_returned
    leave
    ret

.Lmove_arguments:
    vmovq rbx, xmm14
    test r11, r11
    jz 2f
1:  vmovups xmm15, [rsp + 8 + r11 - 16]
    vmovups [rax + r11 - 16], xmm15
    sub r11, 16
    jg 1b
2:  ret

// Called by a native-entry thunk with the NativeEntry in r10, as a C function. To a stack walk its frame is like
// enter's. Managed code keeps C's other callee-saved registers, since no exception comes back through here.
function native_entry
    .cfi_startproc
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    push r15
    .cfi_offset r15, -24
    sub rsp, {entry_fixed_bytes} - 8 + {incoming_size}
    mov [rbp + {entry_word}], r10
    store_arguments
    // Stores are what a short callback waits for, so these go in pairs.
    vunpcklpd xmm0, xmm0, xmm1
    vunpcklpd xmm2, xmm2, xmm3
    vunpcklpd xmm4, xmm4, xmm5
    vunpcklpd xmm6, xmm6, xmm7
.irp n, 0, 2, 4, 6
    vmovups [rsp + {incoming_floats} + 8 * \n], xmm\n
.endr
    lea rax, [rbp + 16]
    mov [rsp + {incoming_stack}], rax
    mov rdi, r10
    mov rsi, rsp
    call {on_native_entry}
    test rax, rax
    jz 1f
    mov r15, rax
    mov rax, [r15 + {exit}]
    mov [rbp + {entry_exit}], rax
    mov r10, [rbp + {entry_word}]
    mov r10, [r10 + {native_entry_cell}]
    mov rdi, rsp
    mov rsi, rdx
    call [r10]
label native_entry_returned
    mov rax, [rbp + {entry_exit}]
    mov [r15 + {exit}], rax
    mov dword ptr [r15 + {mode}], {mode_native}
    mov r15, [rbp - 8]
1:  mov rax, [rsp + {incoming_results}]
    mov rdx, [rsp + {incoming_results} + 8]
    vmovsd xmm0, [rsp + {incoming_float_results}]
    vmovsd xmm1, [rsp + {incoming_float_results} + 8]
    leave
    .cfi_def_cfa rsp, 8
    ret
    .cfi_endproc

function unbox_and_call
    add rdi, 8
    mov r10, [r10 + {cell_data}]
    jmp [r10]

// Looks \key up in the dispatch cache of the type in rax. Falls through with the value's address
// as r11 + rax + 24.
.macro probe key, key32, miss
    mov r11, [rax + {dispatch_cache}]
    imul eax, \key32, {cache_multiplier}
    shr eax, {cache_shift}
8:  and eax, [r11]
    cmp \key, [r11 + rax + 16]
    je 9f
    cmp qword ptr [r11 + rax + 16], 0
    je \miss
    add eax, 16
    jmp 8b
9:
.endm

function dispatch
    mov rax, [rdi]
    probe r10, r10d, cilica_dispatch_miss
    mov r10, [r11 + rax + 24]
    jmp [r10]

// The helpers below are fast paths: their cells also name a runtime call, for the rest.
function resolve_virtual
    test rdi, rdi
    jz cilica_runtime_call
    mov rax, [rdi]
    probe rsi, esi, cilica_runtime_call
    mov rax, [r11 + rax + 24]
    ret

function is_instance
    test rdi, rdi
    jz 1f
    mov rax, [rdi]
    probe rsi, esi, cilica_runtime_call
    and rdi, [r11 + rax + 24]
1:  mov rax, rdi
    ret

function cast
    test rdi, rdi
    jz 1f
    mov rax, [rdi]
    probe rsi, esi, cilica_runtime_call
    cmp qword ptr [r11 + rax + 24], 0
    je cilica_runtime_call
1:  mov rax, rdi
    ret

function check_array_store
    test rsi, rsi
    jz 1f
    mov rdx, [rdi]
    mov rdx, [rdx + {element_type}]
    mov rax, [rsi]
    probe rdx, edx, cilica_runtime_call
    cmp qword ptr [r11 + rax + 24], 0
    je cilica_runtime_call
1:  ret

// Allocates rcx bytes, not yet rounded, for the type in rdi.
.macro bump
    mov rax, [r15 + {cursor}]
    lea rcx, [rax + rcx + 7]
    and rcx, -8
    cmp rcx, [r15 + {limit}]
    ja cilica_runtime_call
    mov [r15 + {cursor}], rcx
    add rax, 8
    mov [rax], rdi
.endm

function new_object
    mov ecx, [rdi + {base_size}]
    cmp ecx, {max_inline}
    ja cilica_runtime_call
    bump
    ret

function new_array
    cmp rsi, {max_inline}
    ja cilica_runtime_call
    movzx ecx, word ptr [rdi]
    imul ecx, esi
    add ecx, [rdi + {base_size}]
    cmp ecx, {max_inline}
    ja cilica_runtime_call
    bump
    mov [rax + 8], esi
    ret

function thread_static
    mov rax, [rdi]
    cmp rax, [r15 + {thread_static_count}]
    jae cilica_runtime_call
    mov rcx, [r15 + {thread_statics}]
    mov rax, [rcx + 8 * rax]
    test rax, rax
    jz cilica_runtime_call
    add rax, [rdi + 8]
    ret

function write_barrier
    mov r10, r11
    sub r10, [r15 + {young_start}]
    cmp r10, [r15 + {young_size}]
    jb 2f
    mov r10, r11
    sub r10, [r15 + {heap_start}]
    cmp r10, [r15 + {heap_size}]
    jae 2f
    push rax
    push rcx
    // If another thread has stored here since, its own barrier covers its value, and ours is gone.
    mov rax, [r11]
    sub rax, [r15 + {young_start}]
    cmp rax, [r15 + {young_size}]
    jae 5f
    mov rcx, r10
    shr rcx, 3
    shr r10, 6
    add r10, [r15 + {log_bits}]
    and ecx, 7
    movzx eax, byte ptr [r10]
    bts eax, ecx
    jc 1f
    mov [r10], al
    mov rcx, r11
4:  mov r10, [r15 + {log_cursor}]
    mov [r10], rcx
    add r10, 8
    mov [r15 + {log_cursor}], r10
    cmp r10, [r15 + {log_limit}]
    jae 3f
1:  pop rcx
    pop rax
2:  ret
5:  lea rcx, [r11 + {logged_old_value}]
    cmp rax, [r15 + {watched_size}]
    jb 4b
    jmp 1b
3:  pop rcx
    pop rax
    save_all
    mov rdi, r15
    call {on_log_full}
    restore_all
    ret

function record_value
    test r10d, r10d
    jz 3f
    cmp r10, 0x7FFFFFFF
    ja 3f
.rept {value_entries}
    cmp r10d, [r11]
    je 2f
    cmp dword ptr [r11], 0
    je 1f
    add r11, 8
.endr
    inc dword ptr [r11]
    ret
1:  mov [r11], r10d
2:  inc dword ptr [r11 + 4]
    ret
3:  inc dword ptr [r11 + 8 * {value_entries}]
    ret
