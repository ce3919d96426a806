/* Counters for one launch at a time. Where they need several passes, CUPTI runs the kernel again
 * from a copy of the GPU's memory. That mode suits one pass too: in the others, the code that CUPTI
 * adds to a kernel to time it is counted as the kernel's. */
#include "backends/cuda/counters/measuring.h"
#include "backends/cuda/counters/metrics/plan.h"
#include "backends/cuda/trace/trace.h"
#include "runtime/process.h"

#include <cupti_range_profiler.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* One more than a launch needs, so that a second kernel in it is noticed. */
#define RANGES 2

struct gt_cuda_counting {
	CUcontext context;
	int32_t device;
	struct gt_cuda_plan plan;
	CUpti_RangeProfiler_Object *profiler;
	uint8_t *image; /* CUPTI's raw counts for one launch. */
	size_t image_size;
	double *metrics;
	struct gt_counter_value *values;
};

static int make_plan(struct gt_cuda_counting *counting, struct gt_error *err)
{
	struct gt_cuda_plan *plan = &counting->plan;
	struct gt_buffer availability = {0};
	char name[GT_COUNTER_NAME_SIZE];
	const char *chip;
	bool failed = gt_cupti_check_device(counting->device, CUPTI_PROFILER_RANGE_PROFILING, &chip,
					    err) ||
		      gt_cupti_check(gt_cupti_availability(counting->context, &availability),
				     "cuptiProfilerGetCounterAvailability", err) ||
		      gt_cuda_chip_open(&plan->chip, chip, availability.data, err) ||
		      gt_cuda_plan_add(plan, "duration", err);

	for (const char *at = gt_counters_wanted(); !failed && *(at += strspn(at, "\n,"));) {
		size_t size = strcspn(at, "\n,");

		snprintf(name, sizeof(name), "%.*s", (int)size, at);
		failed = gt_cuda_plan_add(plan, name, err);
		at += size;
	}
	failed = failed || gt_cuda_plan_schedule(plan, err);
	gt_buffer_finish(&availability);
	return -failed;
}

static int enable(struct gt_cuda_counting *counting, struct gt_error *err)
{
	const struct gt_cuda_plan *plan = &counting->plan;
	CUpti_RangeProfiler_Enable_Params enabled =
		GT_PARAMS(CUpti_RangeProfiler_Enable_Params, .ctx = counting->context);

	if (GT_PROFILE(cuptiRangeProfilerEnable, &enabled))
		return -1;
	counting->profiler = enabled.pRangeProfilerObject;
	CUpti_RangeProfiler_GetCounterDataSize_Params size =
		GT_PARAMS(CUpti_RangeProfiler_GetCounterDataSize_Params,
			  .pRangeProfilerObject = counting->profiler,
			  .pMetricNames = plan->metrics.items, .numMetrics = plan->metrics.count,
			  .maxNumOfRanges = RANGES, .maxNumRangeTreeNodes = RANGES);

	if (GT_PROFILE(cuptiRangeProfilerGetCounterDataSize, &size))
		return -1;
	counting->image_size = size.counterDataSize;
	counting->image = calloc(1, size.counterDataSize);
	counting->metrics = calloc(plan->metrics.count, sizeof(*counting->metrics));
	counting->values = calloc(plan->counters.count, sizeof(*counting->values));
	gt_tape_writer_property(gt_process_tape(), "counter_passes", "%zu", plan->passes);
	return counting->image && counting->metrics && counting->values ? 0 : gt_fail_memory(err);
}

struct gt_cuda_counting *gt_cuda_counting_open(CUcontext context, struct gt_error *err)
{
	struct gt_cuda_counting *counting = calloc(1, sizeof(*counting));

	if (!counting) {
		gt_error_set(err, "out of memory");
		return NULL;
	}
	counting->context = context;
	counting->device = gt_cuda_current_device();
	if (make_plan(counting, err) == 0 && enable(counting, err) == 0)
		return counting;
	gt_cuda_counting_close(counting);
	return NULL;
}

void gt_cuda_counting_close(struct gt_cuda_counting *counting)
{
	struct gt_error ignored, *err = &ignored;

	if (!counting)
		return;
	if (counting->profiler)
		GT_PROFILE(cuptiRangeProfilerDisable,
			   &GT_PARAMS(CUpti_RangeProfiler_Disable_Params,
				      .pRangeProfilerObject = counting->profiler));
	gt_cuda_plan_finish(&counting->plan);
	free(counting->image);
	free(counting->metrics);
	free(counting->values);
	free(counting);
}

static int begin(struct gt_cuda_counting *counting, struct gt_error *err)
{
	const struct gt_buffer *configuration = &counting->plan.configuration;

	if (GT_PROFILE(cuptiRangeProfilerCounterDataImageInitialize,
		       &GT_PARAMS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params,
				  .pRangeProfilerObject = counting->profiler,
				  .counterDataSize = counting->image_size,
				  .pCounterData = counting->image)) ||
	    GT_PROFILE(cuptiRangeProfilerSetConfig,
		       &GT_PARAMS(CUpti_RangeProfiler_SetConfig_Params,
				  .pRangeProfilerObject = counting->profiler,
				  .configSize = configuration->size,
				  .pConfig = (uint8_t *)configuration->data,
				  .counterDataImageSize = counting->image_size,
				  .pCounterDataImage = counting->image, .range = CUPTI_AutoRange,
				  .replayMode = CUPTI_KernelReplay, .maxRangesPerPass = RANGES,
				  .numNestingLevels = 1, .minNestingLevel = 1,
				  .targetNestingLevel = 1)))
		return -1;
	return GT_PROFILE(cuptiRangeProfilerStart,
			  &GT_PARAMS(CUpti_RangeProfiler_Start_Params,
				     .pRangeProfilerObject = counting->profiler));
}

static int end(struct gt_cuda_counting *counting, struct gt_error *err)
{
	if (GT_PROFILE(cuptiRangeProfilerStop,
		       &GT_PARAMS(CUpti_RangeProfiler_Stop_Params,
				  .pRangeProfilerObject = counting->profiler)))
		return -1;
	return GT_PROFILE(cuptiRangeProfilerDecodeData,
			  &GT_PARAMS(CUpti_RangeProfiler_DecodeData_Params,
				     .pRangeProfilerObject = counting->profiler));
}

static int evaluate(struct gt_cuda_counting *counting, struct gt_error *err)
{
	const struct gt_cuda_plan *plan = &counting->plan;
	CUpti_RangeProfiler_GetCounterDataInfo_Params held = GT_PARAMS(
		CUpti_RangeProfiler_GetCounterDataInfo_Params, .pCounterDataImage = counting->image,
		.counterDataImageSize = counting->image_size);

	if (GT_PROFILE(cuptiRangeProfilerGetCounterDataInfo, &held))
		return -1;
	if (held.numTotalRanges != 1)
		return gt_fail(err, "CUPTI measured %zu kernels in one launch",
			       held.numTotalRanges);
	if (GT_PROFILE(cuptiProfilerHostEvaluateToGpuValues,
		       &GT_PARAMS(CUpti_Profiler_Host_EvaluateToGpuValues_Params,
				  .pHostObject = plan->chip.host,
				  .pCounterDataImage = counting->image,
				  .counterDataImageSize = counting->image_size,
				  .ppMetricNames = plan->metrics.items,
				  .numMetrics = plan->metrics.count,
				  .pMetricValues = counting->metrics)))
		return -1;
	for (size_t i = 0; i < plan->counters.count; i++) {
		const struct gt_cuda_counter *counter = &plan->counters.items[i];

		counting->values[i] = (struct gt_counter_value){
			counter->name, counter->unit,
			gt_cuda_counter_value(counter, counting->metrics)};
	}
	return 0;
}

/* A launch takes a function or a library's kernel. */
static uint32_t attribute_of(const struct gt_cuda_launch *launch, CUfunction_attribute attribute,
			     CUdevice device)
{
	const struct gt_call *call = launch->call;
	CUfunction function = strcmp(call->function->family, "cuLaunchKernelEx") == 0
				      ? GT_ARGS(cuLaunchKernelEx, call)->f
				      : GT_ARGS(cuLaunchKernel, call)->f;
	int value = 0;

	if (GT_CUDA(cuFuncGetAttribute)(&value, attribute, function) != CUDA_SUCCESS)
		GT_CUDA(cuKernelGetAttribute)(&value, attribute, (CUkernel)function, device);
	return (uint32_t)value;
}

/* The kernel ran somewhere within the call, perhaps several times. It is shown once, at the end. */
static void write_results(struct gt_cuda_counting *counting, const struct gt_cuda_launch *launch)
{
	const struct gt_launch_shape *shape = &launch->shape;
	double duration = counting->values[0].value;
	uint32_t stream = 0;

	GT_CUPTI(cuptiGetStreamIdEx)
	(counting->context, launch->stream, launch->stream == CU_STREAM_PER_THREAD, &stream);
	struct gt_gpu_work work = {
		GT_EVENT_KERNEL,
		.end = gt_now(),
		.origin = gt_origin_of(launch->call),
		.name = gt_process_string(shape->kernel),
		.device = counting->device,
		.stream = stream,
		.shared_bytes =
			shape->shared_bytes +
			attribute_of(launch, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, counting->device),
		.registers = attribute_of(launch, CU_FUNC_ATTRIBUTE_NUM_REGS, counting->device)};

	work.start = work.end - (isfinite(duration) ? (int64_t)duration : 0);
	work.start = GT_MAX(work.start, work.origin.start);
	memcpy(work.grid, shape->grid, sizeof(work.grid));
	memcpy(work.block, shape->block, sizeof(work.block));
	gt_gpu_work_write(&work);
	gt_counters_write(&launch->choice, &work, counting->values, counting->plan.counters.count);
}

int gt_cuda_counting_launch(struct gt_cuda_counting *counting, const struct gt_cuda_launch *launch,
			    struct gt_error *err)
{
	GT_CUDA(cuCtxSynchronize)();
	bool began = begin(counting, err) == 0, launched = gt_call_proceed(launch->call);
	bool ended = began && end(counting, err) == 0;

	if (!launched)
		return 0;
	if (!ended || evaluate(counting, err) < 0)
		return -1;
	write_results(counting, launch);
	return 0;
}
