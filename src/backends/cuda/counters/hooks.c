/* Follows launches, captures and contexts, and gives each context that needs one a session. */
#include "backends/cuda/captures.h"
#include "backends/cuda/counters/measuring.h"
#include "backends/cuda/trace/trace.h"
#include "base/clock.h"
#include "runtime/process.h"
#include "runtime/timing.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* A crash loses the samples of at most this long. */
#define WRITING_PERIOD_NS (5 * GT_NS_PER_S)

/* One whose parts are both NULL has failed, and is not tried again. */
struct session {
	struct session *next;
	CUcontext context;
	CUdevice device;
	struct gt_cuda_counting *counting;
	struct gt_cuda_sampling *sampling;
};

/* Counters belong to the whole GPU, so with them every launch holds this lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct session *sessions;
static bool has_ended;
static uint64_t graphs_missed, launches_missed;
static int64_t written_at;

static void enter(void)
{
	gt_unobserved_begin();
	pthread_mutex_lock(&lock);
}

static void leave(void)
{
	pthread_mutex_unlock(&lock);
	gt_unobserved_end();
}

static void close_session(struct session *session)
{
	CUcontext popped;
	bool pushed = GT_CUDA(cuCtxPushCurrent_v2)(session->context) == CUDA_SUCCESS;

	gt_cuda_counting_close(session->counting);
	gt_cuda_sampling_close(session->sampling);
	session->counting = NULL;
	session->sampling = NULL;
	if (pushed)
		GT_CUDA(cuCtxPopCurrent_v2)(&popped);
}

static void give_up(struct session *session, const struct gt_error *err)
{
	gt_process_note(GT_NOTE_INCOMPLETE, "%s on GPU %d are missing: %.900s",
			gt_sampling_wanted() ? "PC samples" : "counters", session->device,
			err->message);
	close_session(session);
}

/* NULL where the current context has none, and none may be opened. */
static struct session *current_session(bool may_open)
{
	struct session *session = sessions;
	CUcontext context = NULL;
	struct gt_error err;

	GT_CUDA(cuCtxGetCurrent)(&context);
	while (session && session->context != context)
		session = session->next;
	if (session || !context || !may_open || has_ended ||
	    !(session = calloc(1, sizeof(*session))))
		return session;
	*session = (struct session){sessions, context, gt_cuda_current_device(), NULL, NULL};
	sessions = session;
	if (gt_sampling_wanted())
		session->sampling = gt_cuda_sampling_open(context, &err);
	else
		session->counting = gt_cuda_counting_open(context, &err);
	if (!session->sampling && !session->counting)
		give_up(session, &err);
	/* CUPTI has now loaded more libraries, whose own exit handlers must come later. */
	atexit(gt_timing_finish);
	return session;
}

/* Those of one context, or else of one device, or else all. */
static void end_sessions(CUcontext context, CUdevice device)
{
	for (struct session **link = &sessions, *session; (session = *link);) {
		if (context ? session->context != context
			    : device >= 0 && session->device != device) {
			link = &session->next;
			continue;
		}
		*link = session->next;
		close_session(session);
		free(session);
	}
}

static void account(void)
{
	gt_measuring_warn_if_unused();
	if (graphs_missed)
		gt_process_note(GT_NOTE_WARNING,
				"the kernels of %" PRIu64
				" graph launches have no counters; record "
				"the program, and 'replay --counters' measures each",
				graphs_missed);
	if (launches_missed)
		gt_process_note(GT_NOTE_WARNING,
				"%" PRIu64 " launches were not measured, because a graph was being "
				"captured or the driver did not name the kernel",
				launches_missed);
}

static void collect(enum gt_collection collection)
{
	int64_t now = gt_clock_monotonic();
	struct gt_error err;

	if (collection == GT_COLLECT_AWAITED ||
	    (collection == GT_COLLECT_ROUTINE && !gt_sampling_wanted()))
		return;
	enter();
	for (struct session *session = sessions; session; session = session->next)
		if (session->sampling && gt_cuda_sampling_drain(session->sampling, &err) < 0)
			give_up(session, &err);
	if (collection == GT_COLLECT_FINAL) {
		has_ended = true;
		end_sessions(NULL, -1);
		account();
	} else if (now - written_at > WRITING_PERIOD_NS) {
		gt_samples_write();
		written_at = now;
	}
	leave();
}

void gt_cuda_measuring_yield(const char *wanted_function)
{
	if (!gt_measuring_wanted())
		return;
	enter();
	has_ended = true;
	end_sessions(NULL, -1);
	gt_process_note(
		GT_NOTE_INCOMPLETE,
		"the program uses CUPTI itself (%s), so from then on no kernel was measured",
		wanted_function);
	leave();
}

static void add_timer(void)
{
	static const struct gt_timer timer = {collect, NULL};

	written_at = gt_clock_monotonic();
	gt_timing_add(&timer);
}

static void initialise(struct gt_call *call)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (gt_call_proceed(call))
		pthread_once(&once, add_timer);
}

/* --kernels picks among the samples afterwards, so only the ranges cost a switch. */
static void sample(const struct gt_cuda_launch *launch)
{
	bool due = launch->choice.is_due;
	struct session *session = gt_cuda_any_capture() ? NULL : current_session(due);
	struct gt_error err;

	if (session && session->sampling &&
	    gt_cuda_sampling_switch(session->sampling, due, &err) < 0)
		give_up(session, &err);
}

/* Returns whether it made the call. */
static bool count(const struct gt_cuda_launch *launch, bool is_graph)
{
	struct gt_error err;

	if (!launch->choice.is_due || !launch->choice.matches)
		return false;
	if (is_graph || gt_cuda_any_capture() || !launch->shape.kernel) {
		*(is_graph ? &graphs_missed : &launches_missed) += 1;
		return false;
	}
	struct session *session = current_session(true);

	if (!session || !session->counting)
		return false;
	if (gt_cuda_counting_launch(session->counting, launch, &err) < 0)
		give_up(session, &err);
	return true;
}

/* A launch that is made unobserved is not timed by CUPTI, which would time its passes. */
static void launch_work(struct gt_call *call, bool is_graph)
{
	struct gt_cuda_launch launch = {.call = call};
	bool is_made = false, samples = gt_sampling_wanted();

	enter();
	if (is_graph)
		launch.shape.stream = (uint64_t)GT_ARGS(cuGraphLaunch, call)->hStream;
	else
		gt_cuda_launch_shape(call, &launch.shape);
	launch.stream = gt_cuda_stream_meant(call, (CUstream)launch.shape.stream);
	if (!gt_cuda_is_capturing(launch.stream)) {
		launch.choice = gt_measuring_choose(call, launch.shape.kernel);
		if (samples)
			sample(&launch);
		else
			is_made = count(&launch, is_graph);
	}
	gt_unobserved_end();
	if (samples)
		pthread_mutex_unlock(&lock);
	if (!is_made)
		gt_call_proceed(call);
	if (!samples)
		pthread_mutex_unlock(&lock);
}

static void launch_kernel(struct gt_call *call)
{
	launch_work(call, false);
}

static void launch_graph(struct gt_call *call)
{
	launch_work(call, true);
}

static void begin_capture(struct gt_call *call)
{
	enter();
	gt_cuda_capture_count();
	leave();
	gt_cuda_capture_begin(call);
}

static void destroy_context(struct gt_call *call)
{
	enter();
	if (call->args[0])
		end_sessions((CUcontext)call->args[0], -1);
	leave();
	gt_call_proceed(call);
}

/* It may be the last release. If not, the next launch opens a session again. */
static void release_device(struct gt_call *call)
{
	enter();
	end_sessions(NULL, (CUdevice)call->args[0]);
	leave();
	gt_call_proceed(call);
}

/* Samples name their code by its place, which other code may take next. */
static void unload_code(struct gt_call *call)
{
	struct gt_error err;

	enter();
	for (struct session *session = sessions; session && !gt_cuda_any_capture();
	     session = session->next)
		if (session->sampling &&
		    gt_cuda_sampling_switch(session->sampling, false, &err) < 0)
			give_up(session, &err);
	leave();
	gt_call_proceed(call);
}

const struct gt_hook gt_cuda_measuring_hooks[] = {
	{"cuInit", initialise},
	{"cuLaunchKernel", launch_kernel},
	{"cuLaunchKernelEx", launch_kernel},
	{"cuLaunchCooperativeKernel", launch_kernel},
	{"cuGraphLaunch", launch_graph},
	{"cuStreamBeginCapture", begin_capture},
	{"cuStreamBeginCapture_v2", begin_capture},
	{"cuStreamBeginCaptureToGraph", begin_capture},
	{"cuStreamEndCapture", gt_cuda_capture_end},
	{"cuCtxDestroy", destroy_context},
	{"cuCtxDestroy_v2", destroy_context},
	{"cuCtxDetach", destroy_context},
	{"cuDevicePrimaryCtxRelease", release_device},
	{"cuDevicePrimaryCtxRelease_v2", release_device},
	{"cuDevicePrimaryCtxReset", release_device},
	{"cuDevicePrimaryCtxReset_v2", release_device},
	{"cuModuleUnload", unload_code},
	{"cuLibraryUnload", unload_code},
	{NULL, NULL},
};
