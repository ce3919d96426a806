/* Between the program and hot/. A caller may rely on any register or flag that it knows its callee
 * leaves alone, so all are kept. The code in hot/ touches no vector or x87 register. */
#include "host/functions/thunks.h"

.macro function name
	.globl \name
	.hidden \name
	.type \name, @function
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

.macro save registers:vararg
	.irp register, \registers
	push \register
	.cfi_adjust_cfa_offset 8
	.endr
.endm

.macro restore registers:vararg
	.irp register, \registers
	pop \register
	.cfi_adjust_cfa_offset -8
	.endr
.endm

/* 64 bytes: the flags, and what C code may change but for rcx and r11. */
.macro save_scratch
	save %rax
	lahf
	seto %al
	save %rax, %rdx, %rsi, %rdi, %r8, %r9, %r10
.endm

.macro restore_scratch
	restore %r10, %r9, %r8, %rdi, %rsi, %rdx, %rax
	add $127, %al
	sahf
	restore %rax
.endm

	.text
	.p2align 6
/* The stack holds the program's rcx and r11, then its return address; r11 is the function's body. */
function gt_hook_enter
	.cfi_def_cfa_offset 24
	save_scratch
	save %r11
	mov %r11, %rdi
	lea 88(%rsp), %rsi
	call gt_function_enter
	mov %rax, %rcx
	restore %r11
	restore_scratch
	mov %r11, -8(%rsp)
	mov %rcx, -16(%rsp)
	jrcxz 1f
	.cfi_remember_state
	restore %rcx, %r11
	lea 8(%rsp), %rsp
	.cfi_def_cfa_offset 0
	jmp *-40(%rsp) /* To the thunk, which calls the body. */
1:	.cfi_restore_state
	restore %rcx, %r11
	jmp *-24(%rsp)
end gt_hook_enter

	.p2align 6
/* The thunk has put the true return address back. */
function gt_hook_leave
	save_scratch
	save %rcx, %r11
	lea 80(%rsp), %rdi
	call gt_function_leave
	restore %r11, %rcx
	restore_scratch
	ret
end gt_hook_leave

/* gt_call_preserving(function, argument, area, stack) */
function gt_call_preserving
	save %rbp, %rbx
	.cfi_offset %rbp, -16
	.cfi_offset %rbx, -24
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	mov %rdx, %rbx
	mov %rdi, %r8
	mov %rsi, %rdi
	test %rcx, %rcx
	cmovnz %rcx, %rsp
	and $-16, %rsp
	mov gt_xsave_features(%rip), %eax
	xor %edx, %edx
	test %eax, %eax
	jz 1f
	xsave64 (%rbx)
	call *%r8
	mov gt_xsave_features(%rip), %eax
	xor %edx, %edx
	xrstor64 (%rbx)
	jmp 2f
1:	fxsave64 (%rbx)
	call *%r8
	fxrstor64 (%rbx)
2:	mov %rbp, %rsp
	.cfi_def_cfa_register %rsp
	restore %rbx, %rbp
	ret
end gt_call_preserving

#define DW_CFA_def_cfa_expression 0x0f
#define DW_CFA_expression 0x10
#define DW_CFA_val_expression 0x16
#define DW_OP_deref 0x06
#define DW_OP_const1s 0x09
#define DW_OP_const4u 0x0c
#define DW_OP_and 0x1a
#define DW_OP_plus 0x22
#define DW_OP_shl 0x24
#define DW_OP_ge 0x2a
#define DW_OP_lit(value) 0x30 + value
#define RSP_PLUS(offset) 0x77, offset
#define RIP 0x80, 0
/* 8 after a thunk's push, and 0 before it. */
#define PUSHED RIP, DW_OP_lit(15), DW_OP_and, DW_OP_lit(10), DW_OP_ge, DW_OP_lit(3), DW_OP_shl
#define BYTES(value) (value) & 255, ((value) >> 8) & 255, ((value) >> 16) & 255, (value) >> 24
/* The address of the current thunk's data, plus `offset`. */
#define DATA(offset) RIP, DW_OP_const1s, 256 - GT_THUNK_SIZE, DW_OP_and, DW_OP_const4u, BYTES(GT_THUNKS_SIZE + offset), DW_OP_plus

/* thunks.c writes the code and its data. There must be no personality routine: LLVM's unwinder
 * would take a thunk for the frame that catches. */
	.section .bss.gt_thunks, "aw", @nobits
	.p2align 12
function gt_thunks
	.cfi_escape DW_CFA_def_cfa_expression, 24, RSP_PLUS(0), PUSHED, DW_OP_plus, DATA(8), DW_OP_deref, DW_OP_plus
	.cfi_escape DW_CFA_val_expression, 7, 11, RSP_PLUS(0), PUSHED, DW_OP_plus
	.cfi_escape DW_CFA_expression, 16, 11, DATA(0)
	.skip GT_THUNKS_SIZE
end gt_thunks
	.skip GT_THUNKS_SIZE

	.section .note.GNU-stack, "", @progbits
