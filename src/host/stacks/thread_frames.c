/* A signal would wake a thread that sleeps, so that one's place comes from /proc, and its frames
 * from the unwind tables.
 *
 * A thread that runs is interrupted by a timer on its own CPU clock, which so fires only while it
 * runs. The signal is a real-time one that the program neither handles, ignores nor blocks, and it
 * is borrowed only for that moment. The handler copies the registers, and waits until the frames
 * have been walked. */
#include "host/stacks/thread_frames.h"

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/file.h"
#include "host/stacks/frames.h"
#include "host/stacks/stacks.h"
#include "runtime/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAUSE_NS (GT_NS_PER_MS / 5)
#define INTERRUPT_LIMIT_NS (30 * GT_NS_PER_MS)
#define HOLD_LIMIT_NS (500 * GT_NS_PER_MS)
/* The kernel's name for the scheduler's clock of a thread. */
#define CPU_CLOCK_OF(thread) ((clockid_t)(~(unsigned)(thread) << 3 | 6))

struct thread_file {
	int32_t thread;
	const char *name;
	char text[4096];
};

static void read_thread_file(void *argument)
{
	struct thread_file *file = argument;
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/task/%d/%s", file->thread, file->name);
	ssize_t size = gt_pread_path(path, file->text, sizeof(file->text) - 1, 0);

	file->text[GT_MAX(size, 0)] = '\0';
}

/* The file ends with the stack pointer and the program counter, unless it says "running". */
static struct gt_registers place_of_sleep(int32_t thread)
{
	struct thread_file file = {thread, "syscall", ""};

	gt_with_private_descriptors(read_thread_file, &file);
	const char *last = strrchr(file.text, ' ');
	const char *previous = last ? memrchr(file.text, ' ', (size_t)(last - file.text)) : NULL;

	if (!previous)
		return (struct gt_registers){0};
	return (struct gt_registers){strtoull(last, NULL, 16), strtoull(previous, NULL, 16), 0, 0};
}

/* A thread that polls wakes during a walk, overwrites its inner frames, and sleeps in the same
 * place again. So those are copied at once, and believed only if its clock has stood still. */
size_t gt_sleeper_frames(struct gt_peek *peek, int32_t thread, uintptr_t *frames)
{
	static struct gt_peek inner;
	int64_t cpu_time = gt_clock_read(CPU_CLOCK_OF(thread));
	struct gt_registers place = place_of_sleep(thread);

	if (!place.stack)
		return 0;
	gt_peek_reset(&inner);
	for (size_t i = 0; i < GT_PEEK_BLOCKS; i++)
		gt_peek_word(&inner, place.stack + i * GT_PEEK_BLOCK);
	if (gt_clock_read(CPU_CLOCK_OF(thread)) != cpu_time)
		return 0;
	peek->earlier = &inner;
	size_t count = gt_frames_walk(peek, place, frames, GT_STACK_FRAME_LIMIT);
	struct gt_registers later = place_of_sleep(thread);

	peek->earlier = NULL;
	return later.stack == place.stack && later.counter == place.counter ? count : 0;
}

enum interruption_stage {
	NOT_WANTED,
	WANTED,
	HELD
};

static _Atomic int stage;
static struct gt_registers interrupted;

/* No cancellation point, and safe in a handler. */
static bool await_change(enum interruption_stage from, int64_t limit)
{
	int64_t deadline = gt_clock_monotonic() + limit;

	while (stage == (int)from && gt_clock_monotonic() < deadline)
		syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
	return stage != (int)from;
}

static void hold(int number, siginfo_t *info, void *context)
{
	const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
	int saved_errno = errno;

	(void)number;
	(void)info;
#ifdef __x86_64__
	interrupted = (struct gt_registers){machine->gregs[REG_RIP], machine->gregs[REG_RSP],
					    machine->gregs[REG_RBP], 0};
#else
	interrupted = (struct gt_registers){machine->pc, machine->sp, machine->regs[29],
					    machine->regs[30]};
#endif
	if (atomic_compare_exchange_strong(&stage, &(int){WANTED}, HELD) &&
	    !await_change(HELD, HOLD_LIMIT_NS))
		atomic_compare_exchange_strong(&stage, &(int){HELD}, NOT_WANTED);
	errno = saved_errno;
}

/* libc's own, since ours would defer the handler. */
static int set_action(int number, const struct sigaction *action, struct sigaction *previous)
{
	return ((__typeof__(&sigaction))gt_dlsym_real(RTLD_NEXT, "sigaction"))(number, action,
									       previous);
}

static int spare_signal(int32_t thread)
{
	struct thread_file status = {thread, "status", ""};
	struct sigaction action;

	gt_with_private_descriptors(read_thread_file, &status);
	const char *line = strstr(status.text, "SigBlk:");
	uint64_t blocked = line ? strtoull(line + strlen("SigBlk:"), NULL, 16) : UINT64_MAX;

	/* Programs take them from either end. */
	for (int number = (SIGRTMIN + SIGRTMAX) / 2; number <= SIGRTMAX; number++)
		if (!(blocked >> (number - 1) & 1) && set_action(number, NULL, &action) == 0 &&
		    action.sa_handler == SIG_DFL)
			return number;
	return 0;
}

size_t gt_runner_frames(struct gt_peek *peek, int32_t thread, uintptr_t *frames)
{
	struct sigaction ours = {.sa_sigaction = hold,
				 .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK},
			 usual;
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
				 .sigev_signo = spare_signal(thread)};
	size_t count = 0;
	int timer;

	event._sigev_un._tid = thread;
	if (!event.sigev_signo ||
	    syscall(SYS_timer_create, CPU_CLOCK_OF(thread), &event, &timer) < 0)
		return 0;
	sigfillset(&ours.sa_mask);
	set_action(event.sigev_signo, &ours, &usual);
	stage = WANTED;
	syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_nsec = GT_NS_PER_MS},
		NULL);
	if (await_change(WANTED, INTERRUPT_LIMIT_NS))
		count = gt_frames_walk(peek, interrupted, frames, GT_STACK_FRAME_LIMIT);
	/* It may have given up waiting, and moved on. */
	if (atomic_exchange(&stage, NOT_WANTED) != HELD)
		count = 0;
	syscall(SYS_timer_delete, timer);
	/* Ignoring it discards one that is still pending, which would end the program. */
	set_action(event.sigev_signo, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
	set_action(event.sigev_signo, &usual, NULL);
	return count;
}
