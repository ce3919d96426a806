/* The way from hot/ to ordinary code: saves every register, blocks signals and switches to the
 * shadow stack's own stack. Also gives a signal handler an inner shadow stack. Any thread or
 * handler may call it, and touches only its own thread's state. */
#include "base/system_call.h"
#include "host/functions/shadow_stack.h"
#include "host/image.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#define NESTING_LIMIT 16
/* The kernel puts at least this much on the stack for a signal handler. */
#define SIGNAL_FRAME_SIZE 1024
/* glibc's setuid waits for every thread to take this one, with a lock held that we may need. */
#define SETXID_SIGNAL 33

/* In hooks.S. `stack` is the top of the one to use, or NULL. */
__attribute__((visibility("hidden"))) void
gt_call_preserving(void (*function)(void *), void *argument, void *saved_registers, void *stack);

__thread struct gt_shadow_stack *gt_first_shadow;

struct service_call {
	struct gt_shadow_stack *shadow;
	gt_service_fn *service;
	const void *argument;
	uint64_t signal_mask;
	bool succeeded;
};

static void serve(void *context)
{
	struct service_call *request = context;
	int saved_errno = errno;

	gt_signals_defer();
	gt_writer_context.depth++;
	gt_this_thread.unobserved++;
	/* Starting a thread calls malloc, which a signal may have interrupted; and a thread that a
	 * child of vfork starts dies at its exec. */
	gt_writer_context.starts_no_thread =
		request->signal_mask || !gt_function_mode.may_start_thread ||
		gt_system_call(getpid, 0, 0, 0, 0) != gt_function_mode.owner;
	request->succeeded = request->service(request->shadow, request->argument);
	gt_writer_context.starts_no_thread = false;
	gt_this_thread.unobserved--;
	gt_writer_context.depth--;
	/* Signals are blocked, and on this stack no one can tell whether a handler is running. */
	gt_signals_count_down();
	errno = saved_errno;
}

bool gt_shadow_service(struct gt_shadow_stack *shadow, gt_service_fn *service, const void *argument)
{
	struct service_call request = {shadow, service, argument, 0, false};
	uint64_t held = ~(UINT64_C(1) << (SETXID_SIGNAL - 1));

	if (gt_writer_context.depth)
		return false;
	gt_system_call(rt_sigprocmask, SIG_SETMASK, &held, &request.signal_mask, sizeof(held));
	gt_call_preserving(serve, &request, shadow->saved_registers, shadow);
	gt_system_call(rt_sigprocmask, SIG_SETMASK, &request.signal_mask, NULL, sizeof(held));
	return request.succeeded;
}

static struct gt_shadow_stack *add_shadow(struct gt_shadow_stack **link)
{
	size_t size = GT_SERVICE_STACK_SIZE + gt_page_up(sizeof(struct gt_shadow_stack));

	if (gt_writer_context.depth || gt_function_mode.is_off)
		return NULL;
	long memory =
		gt_system_call6(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);

	if (memory < 0)
		return NULL;
	/* A child made without fork's handlers must not write to chunks that it does not have. */
	gt_system_call(madvise, memory, size, MADV_WIPEONFORK, 0);
	if (!__sync_bool_compare_and_swap(
		    link, NULL, (struct gt_shadow_stack *)(memory + GT_SERVICE_STACK_SIZE)))
		gt_system_call(munmap, memory, size, 0, 0);
	return *link;
}

/* A handler that interrupted the tracer may have left by siglongjmp. */
static bool is_abandoned(const struct gt_shadow_stack *shadow, uintptr_t slot)
{
	stack_t alternate = {0};

	if (slot + SIGNAL_FRAME_SIZE <= shadow->busy)
		return false;
	gt_system_call(sigaltstack, NULL, &alternate, 0, 0);
	if (alternate.ss_flags & SS_ONSTACK)
		return shadow->busy - (uintptr_t)alternate.ss_sp < alternate.ss_size;
	return true;
}

struct gt_shadow_stack *gt_shadow_find(uintptr_t slot)
{
	struct gt_shadow_stack **link = &gt_first_shadow;

	for (int level = 0; level < NESTING_LIMIT; level++, link = &(*link)->inner) {
		if (!*link)
			return add_shadow(link);
		if (!(*link)->busy || is_abandoned(*link, slot))
			return *link;
	}
	gt_first_shadow->lost++;
	return NULL;
}

struct resync {
	struct gt_thread_clock *clock;
	int64_t now;
};

static void resync(void *context)
{
	struct resync *request = context;

	request->now = gt_clock_resync(request->clock);
}

int64_t gt_shadow_resync(struct gt_shadow_stack *shadow)
{
	struct resync request = {shadow->clock, 0};

	gt_call_preserving(resync, &request, shadow->saved_registers, NULL);
	/* This runs once a millisecond, which makes it the cheap place to look at the time. */
	if (shadow->nodes && request.now >= shadow->write_tree_at)
		gt_shadow_service(shadow, gt_shadow_write_tree, NULL);
	return request.now;
}
