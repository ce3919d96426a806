/* PC sampling of one context, in CUPTI's continuous mode: kernels run as they would unsampled. */
#include "backends/cuda/counters/measuring.h"
#include "backends/cuda/counters/metrics/support.h"
#include "backends/cuda/trace/trace.h"
#include "base/measurements.h"
#include "runtime/process.h"
#include "runtime/settings.h"

#include <cupti_pcsampling.h>
#include <inttypes.h>
#include <stdlib.h>

#define REASON_LIMIT 128
#define BATCH_SIZE 4096
/* CUPTI may be making records as fast as they are taken. */
#define BATCH_LIMIT 4096
#define REASON_PREFIX "smsp__pcsamp_warps_issue_stalled_"

#define PARAMS(type, ...)                                                                          \
	(type)                                                                                     \
	{                                                                                          \
		.size = type##Size, .ctx = sampling->context, __VA_ARGS__                          \
	}
#define ATTRIBUTE(type, member, ...)                                                               \
	{                                                                                          \
		.attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##type,                 \
		.attributeData.member = {                                                          \
			__VA_ARGS__                                                                \
		}                                                                                  \
	}

struct sample_batch {
	CUpti_PCSamplingData data;
	CUpti_PCSamplingPCData records[BATCH_SIZE];
	CUpti_PCSamplingStallReason stalls[BATCH_SIZE][REASON_LIMIT];
};

struct gt_cuda_sampling {
	CUcontext context;
	int32_t device;
	bool is_enabled, is_on;
	uint64_t samples, dropped;
	size_t reason_count;
	uint32_t reason_ids[REASON_LIMIT];
	char reason_names[REASON_LIMIT][CUPTI_STALL_REASON_STRING_SIZE];
	/* CUPTI fills the first by itself, and moves records from there into the second. */
	struct sample_batch waiting, taken;
};

static void empty_batch(struct sample_batch *batch)
{
	batch->data = (CUpti_PCSamplingData){.size = sizeof(batch->data),
					     .collectNumPcs = BATCH_SIZE,
					     .pPcData = batch->records};
	for (size_t i = 0; i < BATCH_SIZE; i++)
		batch->records[i] = (CUpti_PCSamplingPCData){.size = sizeof(batch->records[i]),
							     .stallReason = batch->stalls[i]};
}

static int learn_reasons(struct gt_cuda_sampling *sampling, struct gt_error *err)
{
	char *names[REASON_LIMIT];

	for (size_t i = 0; i < REASON_LIMIT; i++)
		names[i] = sampling->reason_names[i];
	if (GT_PROFILE(cuptiPCSamplingGetNumStallReasons,
		       &PARAMS(CUpti_PCSamplingGetNumStallReasonsParams,
			       .numStallReasons = &sampling->reason_count)))
		return -1;
	if (!sampling->reason_count || sampling->reason_count > REASON_LIMIT)
		return gt_fail(err,
			       "CUPTI offers %zu reasons for a stall; does it match the driver?",
			       sampling->reason_count);
	return GT_PROFILE(cuptiPCSamplingGetStallReasons,
			  &PARAMS(CUpti_PCSamplingGetStallReasonsParams,
				  .numStallReasons = sampling->reason_count,
				  .stallReasonIndex = sampling->reason_ids, .stallReasons = names));
}

/* NULL for what is no reason: sums, and the "not issued" twins that count a sample again. */
static const char *reason_of(const struct gt_cuda_sampling *sampling, uint32_t id)
{
	for (size_t i = 0; i < sampling->reason_count; i++) {
		const char *name = sampling->reason_names[i];

		if (sampling->reason_ids[i] == id &&
		    strncmp(name, REASON_PREFIX, strlen(REASON_PREFIX)) == 0)
			return strstr(name, "_not_issued") ? NULL : name + strlen(REASON_PREFIX);
	}
	return NULL;
}

static int configure(struct gt_cuda_sampling *sampling, struct gt_error *err)
{
	uint64_t period = gt_settings()->pc_sampling_period;

	period = period ? period : GT_DEFAULT_SAMPLING_PERIOD;
	CUpti_PCSamplingConfigurationInfo attributes[] = {
		ATTRIBUTE(STALL_REASON, stallReasonData, sampling->reason_count,
			  sampling->reason_ids),
		ATTRIBUTE(SAMPLING_DATA_BUFFER, samplingDataBufferData, &sampling->waiting.data),
		ATTRIBUTE(ENABLE_START_STOP_CONTROL, enableStartStopControlData, 1),
		ATTRIBUTE(SAMPLING_PERIOD, samplingPeriodData, (uint32_t)__builtin_ctzll(period)),
	};

	empty_batch(&sampling->waiting);
	empty_batch(&sampling->taken);
	gt_tape_writer_property(gt_process_tape(), "pc_sampling_period", "%" PRIu64, period);
	return GT_PROFILE(cuptiPCSamplingSetConfigurationAttribute,
			  &PARAMS(CUpti_PCSamplingConfigurationInfoParams,
				  .numAttributes = GT_COUNT_OF(attributes),
				  .pPCSamplingConfigurationInfo = attributes));
}

struct gt_cuda_sampling *gt_cuda_sampling_open(CUcontext context, struct gt_error *err)
{
	struct gt_cuda_sampling *sampling = calloc(1, sizeof(*sampling));

	if (!sampling) {
		gt_error_set(err, "out of memory");
		return NULL;
	}
	sampling->context = context;
	sampling->device = gt_cuda_current_device();
	sampling->is_enabled =
		!GT_PROFILE(cuptiPCSamplingEnable, &PARAMS(CUpti_PCSamplingEnableParams, ));
	if (sampling->is_enabled && !learn_reasons(sampling, err) && !configure(sampling, err))
		return sampling;
	gt_cuda_sampling_close(sampling);
	return NULL;
}

/* CUPTI shares a function's name with its other records, so it is never freed. */
static void take_batch(struct gt_cuda_sampling *sampling, const struct sample_batch *batch)
{
	struct gt_stall stalls[REASON_LIMIT];

	sampling->samples += batch->data.totalSamples;
	sampling->dropped += batch->data.droppedSamples;
	for (size_t i = 0; i < batch->data.totalNumPcs; i++) {
		const CUpti_PCSamplingPCData *record = &batch->records[i];
		struct gt_instruction instruction = {sampling->device, record->cubinCrc,
						     record->functionName ? record->functionName
									  : "(unknown)",
						     record->pcOffset};
		size_t count = 0;

		for (size_t k = 0; k < record->stallReasonCount; k++) {
			CUpti_PCSamplingStallReason stall = record->stallReason[k];

			stalls[count] = (struct gt_stall){
				reason_of(sampling, stall.pcSamplingStallReasonIndex),
				stall.samples};
			count += stalls[count].reason && stall.samples;
		}
		gt_samples_add(&instruction, stalls, count, gt_cuda_lines_locate);
	}
}

int gt_cuda_sampling_drain(struct gt_cuda_sampling *sampling, struct gt_error *err)
{
	CUpti_PCSamplingData *taken = &sampling->taken.data;

	for (int i = 0; i < BATCH_LIMIT; i++) {
		taken->totalNumPcs = taken->remainingNumPcs = 0;
		taken->totalSamples = taken->droppedSamples = 0;
		CUptiResult result = GT_CUPTI(cuptiPCSamplingGetData)(
			&PARAMS(CUpti_PCSamplingGetDataParams, .pcSamplingData = taken));

		if (result == CUPTI_ERROR_OUT_OF_MEMORY)
			return gt_fail(err,
				       "samples came faster than CUPTI could take them; choose "
				       "a longer --pc-sampling-period");
		if (gt_cupti_check(result, "cuptiPCSamplingGetData", err))
			return -1;
		take_batch(sampling, &sampling->taken);
		if (!taken->totalNumPcs ||
		    !(taken->remainingNumPcs || sampling->waiting.data.totalNumPcs ||
		      sampling->waiting.data.remainingNumPcs))
			break;
	}
	return 0;
}

int gt_cuda_sampling_switch(struct gt_cuda_sampling *sampling, bool on, struct gt_error *err)
{
	if (sampling->is_on == on)
		return 0;
	sampling->is_on = on;
	if (on)
		return GT_PROFILE(cuptiPCSamplingStart, &PARAMS(CUpti_PCSamplingStartParams, ));
	if (GT_PROFILE(cuptiPCSamplingStop, &PARAMS(CUpti_PCSamplingStopParams, )))
		return -1;
	return gt_cuda_sampling_drain(sampling, err);
}

void gt_cuda_sampling_close(struct gt_cuda_sampling *sampling)
{
	struct gt_error ignored, *err = &ignored;

	if (!sampling)
		return;
	gt_cuda_sampling_switch(sampling, false, err);
	if (sampling->is_enabled &&
	    !GT_PROFILE(cuptiPCSamplingDisable, &PARAMS(CUpti_PCSamplingDisableParams, )))
		take_batch(sampling, &sampling->waiting);
	if (sampling->dropped)
		gt_process_note(GT_NOTE_WARNING,
				"GPU %d dropped %" PRIu64 " of %" PRIu64
				" PC samples; a longer --pc-sampling-period drops fewer",
				sampling->device, sampling->dropped, sampling->samples);
	gt_samples_write();
	free(sampling);
}
