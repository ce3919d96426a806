#ifndef GT_RUNTIME_CALL_H
#define GT_RUNTIME_CALL_H

#include "runtime/api.h"
#include "runtime/thread.h"

#include <string.h>

struct gt_call {
	const struct gt_function *function;
	uint64_t *args;
	uint64_t result;
	int64_t status; /* 0 is success. Valid after gt_call_proceed. */
	int64_t start;
	int64_t end;	      /* See gt_call_returned. */
	uint64_t correlation; /* 0 for a call that is only counted. */
	struct gt_thread *thread;
	struct gt_call *outer; /* The timed call that this timed one was made in, or NULL. */
	gt_hook_fn *const *next_hook;
	void *real;
	uint64_t extras[GT_EXTRA_LIMIT]; /* See struct gt_extras. */
	int program_errno;		 /* Kept aside while hooks run. */
	bool switched_off; /* Tracing was off when it began, so its GPU work is not wanted. */
	bool is_sampled;   /* Its GPU work is the sampler's, and no profiler's. */
	bool needs_time;   /* An outer hook wants the sampler to time it. */
};

/* What every interposer calls. Returns the function's result. */
uint64_t gt_call(const struct gt_function *function, struct gt_site *site, uint64_t *args);

/* A framework makes a dozen trivial queries for each launch, and most have no hook and succeed. So
 * the interposer of one that returns its status calls the function itself where this allows it. It
 * then calls one of the next two. */
static inline bool gt_query_is_only_counted(const struct gt_site *site, uint8_t route)
{
	return route == GT_ROUTE_TRACED && site->counter && !*site->hooks &&
	       gt_this_thread.calls.chunk && !gt_this_thread.unobserved;
}

static inline void gt_query_succeeded(const struct gt_site *site)
{
	GT_DEFER_SIGNALS;

	gt_channel_count(&gt_this_thread.calls, site->counter);
}

uint64_t gt_query_failed(const struct gt_function *function, struct gt_site *site, uint64_t *args,
			 uint64_t result);

/* The steps of gt_call, for control/control.c. The site and the thread are prepared, and signals
 * are deferred. */
static inline uint64_t gt_call_real(const struct gt_function *function, void *real, uint64_t *args)
{
	/* It may wait for ever, so handlers run during it as they would without us. */
	gt_signals_resume();
	uint64_t result = function->invoke(real, args);

	gt_signals_defer();
	return result;
}

static inline struct gt_call gt_call_of(const struct gt_function *function, struct gt_site *site,
					uint64_t *args)
{
	struct gt_call call;

	/* One by one: an initialiser would clear it all with a string instruction, which is slow.
	 */
	call.function = function;
	call.args = args;
	call.result = call.correlation = 0;
	call.status = call.start = call.end = 0;
	call.thread = &gt_this_thread;
	call.outer = NULL;
	call.next_hook = site->hooks;
	call.real = atomic_load_explicit(&site->real, memory_order_relaxed);
	for (size_t i = 0; i < GT_EXTRA_LIMIT; i++)
		call.extras[i] = 0;
	call.program_errno = 0;
	call.switched_off = call.is_sampled = call.needs_time = false;
	return call;
}

void gt_call_run_traced(struct gt_call *call, struct gt_site *site);
/* Runs the hooks, and writes no record of the call. */
void gt_call_run_muted(struct gt_call *call);

/* Goes on to the next hook, or else to the function. As a hook's last act it leaves no frame, which
 * matters: a driver's calls go so deep that the processor mispredicts the return to each of ours.
 */
void gt_call_pass(struct gt_call *call);

/* The same for a hook that does more afterwards. Returns whether the call succeeded. */
static inline bool gt_call_proceed(struct gt_call *call)
{
	gt_hook_fn *const *hook = call->next_hook;

	gt_call_pass(call);
	call->next_hook = hook;
	return call->status == 0;
}

/* For a hook whose call has returned, and which is about to end. Reading the clock is a tenth of
 * what a launch costs, so where it is the only hook, this is the call's end too. */
static inline int64_t gt_call_returned(struct gt_call *call)
{
	return call->end = gt_clock_now(&call->thread->clock);
}

/* The call that the thread is in, innermost first; NULL outside any that is timed. */
static inline struct gt_call *gt_call_current(void)
{
	return gt_this_thread.call;
}

/* A call's arguments by name and type: GT_ARGS(cuMemAlloc_v2, call)->bytesize. */
#define GT_ARGS(function, call) ((struct function##_args *)(call)->args)

/* The argument of this name, or 0. It lets one hook serve a call's many variants. */
uint64_t gt_call_word(const struct gt_call *call, const char *name);

/* The word of a value of at most 8 bytes that no cast converts. */
static inline uint64_t gt_word_of(const void *value, size_t size)
{
	uint64_t word = 0;

	memcpy(&word, value, size);
	return word;
}

/* What a successful call stored through an output parameter. */
static inline uint64_t gt_output_of(const struct gt_param *param, const void *place)
{
	if (param->output_size == 8)
		return gt_word_of(place, 8);
	uint64_t word = gt_word_of(place, 4);

	return param->type == GT_PARAM_INT ? (uint64_t)(int32_t)word : word;
}

#endif
