#ifndef GT_BASE_SYSTEM_CALL_H
#define GT_BASE_SYSTEM_CALL_H

#include <sys/syscall.h>

/* Without libc, which may be interposed and sets errno. A failure is a negative error number. */
static inline long gt_system_call6(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

/* libc's clone by its other name. ThreadSanitizer, in a program built with it, takes a call by the
 * usual one for a fork. */
int gt_clone(int (*run)(void *), void *stack, int flags, void *argument, ...) __asm__("__clone");

#define gt_system_call(name, a, b, c, d)                                                           \
	gt_system_call6(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), 0, 0)

#endif
