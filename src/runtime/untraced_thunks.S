/* Thunk N calls gt_untraced_called(N, return address), and jumps to the result with every argument
 * as it came. */
#include "runtime/untraced.h"

	.text
	.globl gt_untraced_thunks
	.hidden gt_untraced_thunks
	.type gt_untraced_thunks, @function
	.balign GT_UNTRACED_THUNK_SIZE
gt_untraced_thunks:
	.cfi_startproc
	.set number, 0
	.rept GT_UNTRACED_THUNKS
	endbr64
	mov $number, %r11d
	jmp 1f
	.balign GT_UNTRACED_THUNK_SIZE
	.set number, number + 1
	.endr
1:	.irp register, rax, rdi, rsi, rdx, rcx, r8, r9
	push %\register
	.cfi_adjust_cfa_offset 8
	.endr
	mov 56(%rsp), %rsi
	sub $128, %rsp
	.cfi_adjust_cfa_offset 128
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups %xmm\n, 16 * \n(%rsp)
	.endr
	mov %r11d, %edi
	call gt_untraced_called
	mov %rax, %r11
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7
	movups 16 * \n(%rsp), %xmm\n
	.endr
	add $128, %rsp
	.cfi_adjust_cfa_offset -128
	.irp register, r9, r8, rcx, rdx, rsi, rdi, rax
	pop %\register
	.cfi_adjust_cfa_offset -8
	.endr
	jmp *%r11
	.cfi_endproc
	.size gt_untraced_thunks, . - gt_untraced_thunks

	.section .note.GNU-stack, "", @progbits
