#include "backends/hsa/counters/tool.h"
#include "base/measurements.h"
#include "runtime/measure/results.h"
#include "runtime/process.h"
#include "runtime/settings.h"

#include <stdlib.h>

#define BUFFER_SIZE (4 << 20)
/* Where a GPU samples by time, in microseconds: a clock of about 1 GHz is assumed. */
#define CYCLES_PER_MICROSECOND 1024

static uint64_t buffers[GT_AMD_GPU_LIMIT];
static size_t buffer_count;

static const char *reason_of(const struct gt_amd_stochastic_sample *sample)
{
	static const char *const reasons[16] = {
		[1] = "no_instruction",
		"alu_dependency",
		"waitcnt",
		"internal_instruction",
		"barrier",
		"not_selected",
		"pipe_busy",
		"other_wait",
		"sleeping",
	};

	if (sample->was_issued)
		return "selected";
	return reasons[sample->stall_reason] ? reasons[sample->stall_reason] : "unknown";
}

static void leave_unlocated(const struct gt_instruction *instruction, struct gt_buffer *file,
			    uint32_t *line)
{
	(void)instruction, (void)file;
	*line = 0;
}

static void add_sample(uint64_t code, uint64_t offset, const char *reason)
{
	struct gt_instruction instruction = {.code = code, .offset = offset};

	instruction.function = gt_amd_kernel_at(code, &instruction.offset, &instruction.device);
	if (!instruction.function)
		instruction.function = "(unknown code)";
	gt_samples_add(&instruction, &(struct gt_stall){reason, 1}, 1, leave_unlocated);
}

static void on_samples(uint64_t context, uint64_t buffer, struct gt_amd_record_header **headers,
		       size_t count, void *data, uint64_t dropped)
{
	(void)context, (void)buffer, (void)data;
	gt_amd_lock();
	for (size_t i = 0; i < count; i++) {
		const struct gt_amd_trap_sample *trapped = headers[i]->payload;
		const struct gt_amd_stochastic_sample *drawn = headers[i]->payload;

		if (headers[i]->category != GT_AMD_CATEGORY_PC_SAMPLING)
			continue;
		if (headers[i]->kind == GT_AMD_SAMPLE_HOST_TRAP)
			add_sample(trapped->code, trapped->offset, "unknown");
		else if (headers[i]->kind == GT_AMD_SAMPLE_STOCHASTIC)
			add_sample(drawn->code, drawn->offset, reason_of(drawn));
	}
	gt_samples_write();
	if (dropped)
		gt_process_note(GT_NOTE_WARNING, "rocprofiler-sdk dropped some PC samples; try a "
						 "longer --pc-sampling-period");
	gt_amd_unlock();
}

static uint64_t interval_in(const struct gt_amd_sampling_mode *mode)
{
	uint64_t given = gt_settings()->pc_sampling_period;
	uint64_t interval = given ? given : GT_DEFAULT_SAMPLING_PERIOD;

	if (mode->unit == GT_AMD_UNIT_TIME)
		interval /= CYCLES_PER_MICROSECOND;
	return GT_MIN(GT_MAX(interval, mode->shortest), mode->longest);
}

static int sample_gpu(uint64_t context, const struct gt_amd_agent *gpu, uint64_t *buffer,
		      struct gt_error *err)
{
	struct gt_amd_sampling_mode mode;

	if (gt_amd_sampling_mode(gpu, &mode, err) < 0 ||
	    GT_AMD(create_buffer, context, BUFFER_SIZE, BUFFER_SIZE / 4, GT_AMD_BUFFER_LOSSLESS,
		   on_samples, NULL, buffer) < 0)
		return -1;
	return GT_AMD(configure_pc_sampling_service, context, gpu->id, mode.method, mode.unit,
		      interval_in(&mode), *buffer, 0);
}

int gt_amd_sampling_configure(uint64_t context, const struct gt_amd_gpus *gpus,
			      struct gt_error *err)
{
	if (gt_settings()->launches || gt_settings()->kernel_launches)
		gt_process_note(GT_NOTE_WARNING, "an AMD GPU samples every launch, whatever "
						 "--launches and --kernel-launches say");
	/* A GPU that cannot sample, such as one inside the CPU, keeps no other from it. */
	for (size_t i = 0; i < gpus->count; i++)
		if (sample_gpu(context, gpus->agents[i], &buffers[buffer_count], err) == 0)
			buffer_count++;
	if (buffer_count && buffer_count < gpus->count)
		gt_process_note(GT_NOTE_WARNING, "some GPUs are not sampled: %.900s", err->message);
	return buffer_count ? 0 : -1;
}

void gt_amd_sampling_flush(void)
{
	for (size_t i = 0; i < buffer_count; i++)
		gt_amd.flush_buffer(buffers[i]);
}
