/* Functions whose first bytes are awkward, which no compiler can be relied on to write. */
.macro function name, alignment=4
	.p2align \alignment
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

#define GENERAL rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, rdi
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15

	.text
function changes_nothing
	nopl 0(%rax, %rax)
	nopl 0(%rax, %rax)
	ret
end changes_nothing

/* Loads every register and the flags, calls the function above, and stores them. */
function through_registers
	.irp register, rbx, rbp, r12, r13, r14, r15, rsi
	push %\register
	.cfi_adjust_cfa_offset 8
	.endr
	.irp number, VECTORS
	movups 128 + 16 * \number(%rdi), %xmm\number
	.endr
	push 120(%rdi)
	popf
	at = 0
	.irp register, GENERAL
	mov at(%rdi), %\register
	at = at + 8
	.endr
	call changes_nothing
	xchg %rdi, (%rsp)
	at = 0
	.irp register, GENERAL
	mov %\register, at(%rdi)
	at = at + 8
	.endr
	pop 112(%rdi)
	pushf
	pop 120(%rdi)
	.irp number, VECTORS
	movups %xmm\number, 128 + 16 * \number(%rdi)
	.endr
	.irp register, r15, r14, r13, r12, rbp, rbx
	pop %\register
	.endr
	ret
end through_registers

function starts_with_loop
	xor %eax, %eax
1:	test $1, %dil
	jz 2f
	add %rdi, %rax
2:	dec %rdi
	jnz 1b
	ret
end starts_with_loop

function starts_with_call
	push %rbx
	.cfi_adjust_cfa_offset 8
	call tiny
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
end starts_with_call

function starts_with_indirect_call
	sub $8, %rsp
	.cfi_adjust_cfa_offset 8
	call *%rsi
	add $8, %rsp
	.cfi_adjust_cfa_offset -8
	ret
end starts_with_indirect_call

function starts_with_branch
	test %edi, %edi
	jz 1f
	mov $7, %eax
	ret
1:	mov $9, %eax
	ret
end starts_with_branch

/* An immediate follows the displacement. */
function starts_with_store
	addq $1000, stored(%rip)
	mov stored(%rip), %rax
	ret
end starts_with_store

function short_and_padded
	xor %eax, %eax
	ret
end short_and_padded

function too_short
	xor %eax, %eax
	ret
end too_short

function has_two_entries, 0
	add $1000000, %rdi
.Lsecond_entry:
	lea 1(%rdi), %rax
	ret
end has_two_entries

function uses_second_entry
	sub $1000, %rdi
	jmp .Lsecond_entry
end uses_second_entry

function loops_over_call
1:	push %rdi
	.cfi_adjust_cfa_offset 8
	call tiny
	pop %rdi
	.cfi_adjust_cfa_offset -8
	dec %rdi
	jnz 1b
	ret
end loops_over_call

/* Only its jump table leads back to offset 2. */
function switches_to_its_start
	xor %eax, %eax
.Lagain:
	inc %rax
	lea .Lcases(%rip), %rdx
	mov %edi, %ecx
	shr %rdi
	and $1, %ecx
	movslq (%rdx, %rcx, 4), %rcx
	add %rdx, %rcx
	notrack jmp *%rcx
.Ldone:
	ret
end switches_to_its_start

	.section .rodata
	.p2align 2
.Lcases:
	.long .Ldone - .Lcases, .Lagain - .Lcases

	.lcomm stored, 8
	.section .note.GNU-stack, "", @progbits
