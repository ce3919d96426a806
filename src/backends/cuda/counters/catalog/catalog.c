#include "backends/catalog/catalog.h"

#include "backends/cuda/counters/metrics/plan.h"
#include "base/file.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define DRIVER(function) ((__typeof__(&(function)))dlsym(driver, #function))
#define NO_GPU                                                                                     \
	"counters and PC samples need an NVIDIA GPU, and %s; PoCL and other OpenCL devices have "  \
	"none"

static void *cupti;

void *gt_cupti_symbol(const char *name)
{
	return cupti ? dlsym(cupti, name) : NULL;
}

static int load_cupti(int driver_version, struct gt_error *err)
{
	cupti = gt_cupti_search(getenv("GPUTAPE_CUPTI"), driver_version, NULL);
	if (GT_CUPTI(cuptiProfilerInitialize))
		return 0;
	gt_error_set(err, "libcupti was not found; install the CUDA toolkit's CUPTI, or name the "
			  "file in GPUTAPE_CUPTI");
	return GT_CATALOG_CANNOT_TELL;
}

static bool is_open_to_all(void)
{
	struct gt_buffer settings = {0};
	struct gt_error ignored;
	bool is_open =
		gt_file_read("/proc/driver/nvidia/params", 1 << 20, &settings, &ignored) == 0 &&
		strstr(gt_buffer_string(&settings), "RmProfilingAdminOnly: 0");

	gt_buffer_finish(&settings);
	return is_open;
}

/* Only a denial counts: the program may use another GPU than this one, which may be busy. */
static int check_rights(void *driver, struct gt_error *err)
{
	struct gt_buffer image = {0};
	CUcontext context;

	if (is_open_to_all() || DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) != CUDA_SUCCESS)
		return 0;
	DRIVER(cuCtxSetCurrent)(context);
	CUptiResult result = gt_cupti_availability(context, &image);

	gt_buffer_finish(&image);
	if (result != CUPTI_ERROR_INSUFFICIENT_PRIVILEGES &&
	    result != CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES)
		return 0;
	return gt_cupti_check(result, "cuptiProfilerGetCounterAvailability", err);
}

static int find_chip(const struct gt_catalog_request *request, const char **chip,
		     struct gt_error *err)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
	int version = 0, status;

	if (!driver)
		return gt_fail(err, NO_GPU, "this machine has no NVIDIA driver");
	if (DRIVER(cuInit)(0) != CUDA_SUCCESS)
		return gt_fail(err, NO_GPU,
			       "the driver finds none (see nvidia-smi and CUDA_VISIBLE_DEVICES)");
	DRIVER(cuDriverGetVersion)(&version);
	if ((status = load_cupti(version, err)) < 0)
		return status;
	if (gt_cupti_check_device(0,
				  request->for_sampling ? CUPTI_PROFILER_PC_SAMPLING
							: CUPTI_PROFILER_RANGE_PROFILING,
				  chip, err) < 0)
		return -1;
	return request->name_count || request->for_sampling ? check_rights(driver, err) : 0;
}

static void tell_planned(const struct gt_catalog_request *request, const struct gt_cuda_plan *plan)
{
	struct gt_buffer formula = {0};

	for (size_t i = 0; i < plan->counters.count; i++) {
		const struct gt_cuda_counter *counter = &plan->counters.items[i];

		formula.size = 0;
		for (size_t k = 0; gt_portable_find(counter->name) >= 0 && k < counter->term_count;
		     k++) {
			gt_buffer_text(&formula, k ? " + " : "");
			if (counter->terms[k].factor != 1)
				gt_buffer_printf(&formula, "%g * ", counter->terms[k].factor);
			gt_buffer_text(&formula, plan->metrics.items[counter->terms[k].metric]);
		}
		request->tell(request->context,
			      &(struct gt_counter_info){counter->name, counter->unit,
							counter->description,
							gt_buffer_string(&formula)});
	}
	gt_buffer_finish(&formula);
}

static void tell_native(const struct gt_catalog_request *request, const struct gt_cuda_chip *chip)
{
	struct gt_cuda_metric metric;

	for (int type = 0; type < CUPTI_METRIC_TYPE__COUNT; type++)
		for (size_t i = 0; i < chip->bases[type].count; i++)
			if (gt_cuda_chip_find(chip, chip->bases[type].names[i], &metric))
				request->tell(request->context,
					      &(struct gt_counter_info){metric.name, metric.unit,
									metric.description, ""});
}

static int make_plan(const struct gt_catalog_request *request, struct gt_cuda_plan *plan,
		     struct gt_error *err)
{
	struct gt_error absent;

	if (!request->name_count) {
		for (int id = 0; id < GT_PORTABLE_COUNT; id++)
			gt_cuda_plan_add(plan, gt_portable_counters[id].name, &absent);
		return 0;
	}
	if (gt_cuda_plan_add(plan, "duration", err) < 0)
		return -1;
	for (size_t i = 0; i < request->name_count; i++)
		if (gt_cuda_plan_add(plan, request->names[i], err) < 0)
			return -1;
	return gt_cuda_plan_schedule(plan, err);
}

int gt_cuda_counter_catalog(const struct gt_catalog_request *request,
			    struct gt_catalog_answer *answer, struct gt_error *err)
{
	const char *chip = request->chip;
	struct gt_cuda_plan plan = {0};
	int status = chip ? load_cupti(CUDA_VERSION, err) : find_chip(request, &chip, err);

	if (status < 0 || request->for_sampling)
		return status;
	status = gt_cuda_chip_open(&plan.chip, chip, NULL, err);
	if (status < 0 && !request->chip)
		status = GT_CATALOG_CANNOT_TELL;
	if (status == 0)
		status = make_plan(request, &plan, err);
	if (status == 0 && request->tell)
		tell_planned(request, &plan);
	if (status == 0 && request->with_native)
		tell_native(request, &plan.chip);
	snprintf(answer->chip, sizeof(answer->chip), "%s", plan.chip.name);
	answer->passes = GT_MAX(plan.passes, 1);
	gt_cuda_plan_finish(&plan);
	return status;
}
