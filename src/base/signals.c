#include "base/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

__thread struct gt_signal_state gt_signals __attribute__((tls_model("initial-exec")));

void gt_signals_catch_up(void)
{
	struct gt_signal_state *state = &gt_signals;
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);

	if (state->depth != GT_SIGNALS_ATTENTION)
		return;
	int saved_errno = errno;

	/* A handler that left by siglongjmp never ran its epilogue. */
	if (here < state->handler_bottom || here > state->handler_top)
		state->handler_bottom = state->handler_top = 0;
	if (!gt_in_signal_handler()) {
		__atomic_store_n(&state->depth, 0, __ATOMIC_SEQ_CST);
		void (*run)(void) = __atomic_exchange_n(&state->after_handler, 0, __ATOMIC_SEQ_CST);

		if (run)
			run();
	}
	uint64_t deferred = __atomic_exchange_n(&state->deferred, 0, __ATOMIC_SEQ_CST);

	if (deferred)
		syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &deferred, NULL, sizeof(deferred));
	errno = saved_errno;
}
