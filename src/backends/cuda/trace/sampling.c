/* Describes each launch to the sampler while CUPTI does not time it, and puts a stopwatch round
 * those that the sampler chooses. These hooks run inside all others, on the program's threads. */
#include "backends/cuda/captures.h"
#include "backends/cuda/trace/stopwatch.h"
#include "backends/cuda/trace/trace.h"
#include "backends/cuda/trace/transfer.h"
#include "base/map.h"
#include "base/text.h"
#include "runtime/process.h"
#include "runtime/sampling/sampler.h"
#include "runtime/status/gpu_progress.h"

#include <pthread.h>

#define RECENT_BITS 10

/* It is a map's value. */
struct kernel_traits {
	uint32_t name;
	uint32_t shared_bytes : 20;
	uint32_t registers : 10;
	uint32_t is_collective : 1;
	uint32_t is_known : 1;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_map kernels; /* Those that have been launched, by handle and context. */

/* Part of the map, to be read without the lock. `check` is the key mixed with the traits, so a slot
 * that is half written matches nothing. */
static struct recent_kernel {
	_Atomic uint64_t check, traits;
} recent[1 << RECENT_BITS];

static inline struct kernel_traits known_traits(CUfunction handle, const struct gt_cuda_lane *lane)
{
	uint64_t key = (uint64_t)handle * 0x9e3779b97f4a7c15u + (uint64_t)lane->context;
	struct recent_kernel *slot = &recent[key >> (64 - RECENT_BITS)];
	uint64_t word = atomic_load_explicit(&slot->traits, memory_order_relaxed);
	struct kernel_traits traits;

	if (GT_UNLIKELY(atomic_load_explicit(&slot->check, memory_order_relaxed) != (key ^ word))) {
		pthread_mutex_lock(&lock);
		slot->traits = word =
			gt_map_get(&kernels, (uint64_t)handle, (uint64_t)lane->context);
		slot->check = word ? key ^ word : 0;
		pthread_mutex_unlock(&lock);
	}
	memcpy(&traits, &word, sizeof(traits));
	return traits;
}

static int attribute_of(CUfunction function, CUfunction_attribute attribute)
{
	int value = 0;

	if (function)
		GT_CUDA(cuFuncGetAttribute)(&value, attribute, function);
	return value;
}

/* Before its first launch, which would otherwise load it between the events. `may_block` says
 * whether that launch may still wait for the device, as it does to enlarge the threads' stacks. */
static struct kernel_traits study(CUfunction handle, const struct gt_cuda_lane *lane,
				  bool *may_block)
{
	CUfunction function = gt_cuda_function_load(handle);
	const char *name = gt_cuda_kernel_name(handle);
	struct kernel_traits traits = {gt_process_string(name ? name : "(unnamed kernel)"),
				       attribute_of(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
				       attribute_of(function, CU_FUNC_ATTRIBUTE_NUM_REGS),
				       name && strstr(name, "nccl"), true};

	*may_block = !function || attribute_of(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
	pthread_mutex_lock(&lock);
	gt_map_set(&kernels, (uint64_t)handle, (uint64_t)lane->context,
		   gt_word_of(&traits, sizeof(traits)));
	pthread_mutex_unlock(&lock);
	return traits;
}

/* Their handles may be given out again. */
static void forget_kernels(void)
{
	/* So it is in a forked child too, where the lock may be held. */
	if (!gt_cuda_timing)
		return;
	pthread_mutex_lock(&lock);
	gt_map_finish(&kernels);
	kernels = (struct gt_map){0};
	for (size_t i = 0; i < GT_COUNT_OF(recent); i++)
		atomic_store_explicit(&recent[i].check, 0, memory_order_relaxed);
	pthread_mutex_unlock(&lock);
}

static inline bool is_samplers(const struct gt_call *call)
{
	return !call->switched_off && gt_cuda_is_sampled();
}

/* False when the call is not the sampler's, and has been made. */
static inline bool begin(struct gt_call *call, CUstream stream, struct gt_cuda_lane *lane,
			 struct gt_gpu_work *work)
{
	if (!is_samplers(call) || !gt_cuda_lane_of(gt_cuda_stream_meant(call, stream), lane)) {
		gt_call_proceed(call);
		return false;
	}
	call->is_sampled = true;
	work->origin = gt_origin_of(call);
	work->device = lane->device;
	work->stream = lane->id;
	return true;
}

static inline void proceed(struct gt_call *call, const struct gt_cuda_lane *lane,
			   struct gt_choice choice, enum gt_launch_manner manner,
			   struct gt_gpu_work *work)
{
	struct gt_stopwatch *watch = choice.timed ? gt_stopwatch_start(lane, manner) : NULL;

	gt_sampler_expect();
	gt_call_proceed(call);
	if (GT_UNLIKELY(watch))
		gt_stopwatch_stop(watch, lane->stream);
	choice.timed = watch;
	work->start = gt_call_returned(call);
	if (!call->status)
		gt_sampler_add(choice, work);
	if (watch && call->status)
		gt_stopwatch_discard(watch);
	else if (watch)
		gt_stopwatch_submit(watch, work);
}

static bool has_clusters(const CUlaunchConfig *config)
{
	for (unsigned i = 0; config->attrs && i < config->numAttrs; i++) {
		const CUlaunchAttribute *given = &config->attrs[i];

		if (given->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
			return given->value.clusterDim.x * given->value.clusterDim.y *
				       given->value.clusterDim.z >
			       1;
	}
	return false;
}

static inline __attribute__((always_inline)) void launch(struct gt_call *call, CUfunction handle,
							 const CUlaunchConfig *config)
{
	struct gt_gpu_work work = {
		GT_EVENT_KERNEL, .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
		.block = {config->blockDimX, config->blockDimY, config->blockDimZ}};
	struct gt_cuda_lane lane;

	if (!begin(call, config->hStream, &lane, &work))
		return;
	struct kernel_traits traits = known_traits(handle, &lane);
	bool may_block = false;

	if (GT_UNLIKELY(!traits.is_known))
		traits = study(handle, &lane, &may_block);
	work.name = traits.name;
	work.shared_bytes = traits.shared_bytes + config->sharedMemBytes;
	work.registers = traits.registers;
	traits.is_collective |= gt_is_launched_by_nccl(call);
	/* Other ranks wait for a collective, and its length is mostly the wait for them. */
	struct gt_choice choice =
		traits.is_collective ? gt_sampler_always(&work) : gt_sampler_choose_for(&work);

	lane.in_clusters = choice.timed && has_clusters(config);
	proceed(call, &lane, choice,
		may_block || traits.is_collective ? GT_MANNER_QUEUED : GT_MANNER_GATED, &work);
}

/* A cooperative launch begins with the same arguments. */
static __attribute__((noinline)) void sample_plain(struct gt_call *call)
{
	const struct cuLaunchKernel_args *args = GT_ARGS(cuLaunchKernel, call);

	launch(call, args->f,
	       &(CUlaunchConfig){args->gridDimX, args->gridDimY, args->gridDimZ, args->blockDimX,
				 args->blockDimY, args->blockDimZ, args->sharedMemBytes,
				 args->hStream, NULL, 0});
}

static __attribute__((noinline)) void sample_configured(struct gt_call *call)
{
	const struct cuLaunchKernelEx_args *args = GT_ARGS(cuLaunchKernelEx, call);

	launch(call, args->f, args->config);
}

static void launch_plain(struct gt_call *call)
{
	(is_samplers(call) ? sample_plain : gt_call_pass)(call);
}

static void launch_configured(struct gt_call *call)
{
	(is_samplers(call) && GT_ARGS(cuLaunchKernelEx, call)->config ? sample_configured
								      : gt_call_pass)(call);
}

static void launch_graph(struct gt_call *call)
{
	struct gt_gpu_work work = {GT_EVENT_KERNEL, .flags = GT_EVENT_GRAPH | GT_EVENT_WHOLE};
	struct gt_cuda_lane lane;

	if (!begin(call, GT_ARGS(cuGraphLaunch, call)->hStream, &lane, &work))
		return;
	uint64_t what = work.origin.graph ? work.origin.graph : call->args[0];
	struct gt_choice choice =
		call->needs_time ? gt_sampler_always(&work) : gt_sampler_choose(what, 0);

	proceed(call, &lane, choice, GT_MANNER_DURING, &work);
}

static void transfer(struct gt_call *call)
{
	struct gt_gpu_work work = {0};
	struct gt_cuda_lane lane;

	if (!begin(call, gt_cuda_is_sampled() ? (CUstream)gt_call_word(call, "hStream") : NULL,
		   &lane, &work))
		return;
	bool only_queues = gt_cuda_describe_transfer(call, &work);

	proceed(call, &lane, gt_sampler_choose_for(&work),
		only_queues ? GT_MANNER_GATED : GT_MANNER_DURING, &work);
}

static void unload(struct gt_call *call)
{
	gt_call_proceed(call);
	forget_kernels();
}

static void destroy_context(struct gt_call *call)
{
	if (call->args[0])
		gt_stopwatches_release((CUcontext)call->args[0], 0);
	gt_call_proceed(call);
	forget_kernels();
}

/* How often the program has retained each device's primary context. */
static _Atomic int retained[64];

static void retain(struct gt_call *call)
{
	if (gt_call_proceed(call))
		retained[call->args[1] % GT_COUNT_OF(retained)]++;
}

static void reset(struct gt_call *call)
{
	gt_stopwatches_release(NULL, (int32_t)call->args[0]);
	gt_call_proceed(call);
	forget_kernels();
}

static void release(struct gt_call *call)
{
	_Atomic int *count = &retained[call->args[0] % GT_COUNT_OF(retained)];

	if (*count > 0 && --*count > 0)
		gt_call_proceed(call);
	else
		reset(call);
}

gt_hook_fn *gt_cuda_sampling_hook(const struct gt_function *function)
{
	static const struct gt_hook by_prefix[] = {
		{"cuLaunchKernelEx", launch_configured},
		{"cuLaunchKernel", launch_plain},
		{"cuLaunchCooperativeKernelMultiDevice", NULL},
		{"cuLaunchCooperativeKernel", launch_plain},
		{"cuGraphLaunch", launch_graph},
		{"cuMemcpy", transfer},
		{"cuMemset", transfer},
		{"cuModuleUnload", unload},
		{"cuLibraryUnload", unload},
		{"cuCtxDestroy", destroy_context},
		{"cuCtxDetach", destroy_context},
		{"cuDevicePrimaryCtxRetain", retain},
		{"cuDevicePrimaryCtxRelease", release},
		{"cuDevicePrimaryCtxReset", reset},
	};

	for (size_t i = 0; i < GT_COUNT_OF(by_prefix); i++)
		if (gt_starts_with(function->family, by_prefix[i].family))
			return by_prefix[i].run;
	return NULL;
}
