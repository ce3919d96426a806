#include "runtime/measure/choice.h"

#include "base/measurements.h"
#include "base/pattern.h"
#include "base/ranges.h"
#include "runtime/process.h"
#include "runtime/settings.h"
#include "stream/catalog.h"

#include <inttypes.h>
#include <pthread.h>

struct kernel_choice {
	bool is_checked, matches;
	int64_t launches;
};

static struct choices {
	pthread_mutex_t lock;
	bool started, has_invalid_options;
	struct gt_pattern included, excluded;
	struct gt_ranges launches, kernel_launches;
	struct gt_catalog names;
	GT_ARRAY(struct kernel_choice) kernels; /* By name. */
	uint64_t launch_count, chosen_count;
	struct gt_launch_choice next; /* Its number alone. */
} choices = {.lock = PTHREAD_MUTEX_INITIALIZER, .next.node = -1};

bool gt_sampling_wanted(void)
{
	return gt_settings()->pc_sampling;
}

const char *gt_counters_wanted(void)
{
	return gt_sampling_wanted() ? NULL : gt_settings()->counters;
}

bool gt_measuring_wanted(void)
{
	return gt_sampling_wanted() || gt_counters_wanted();
}

void gt_measuring_check_api(const struct gt_api *api)
{
	if (gt_measuring_wanted() && !api->backend->measuring_hooks)
		gt_process_note(GT_NOTE_WARNING,
				"%s kernels have no hardware counters or PC samples; those come "
				"from CUDA and HIP programs",
				api->name);
}

static void reset_in_child(void)
{
	choices = (struct choices){.lock = PTHREAD_MUTEX_INITIALIZER, .next.node = -1};
}

static int parse_ranges(struct gt_ranges *ranges, const char *variable, const char *list,
			struct gt_error *err)
{
	return list ? gt_ranges_parse(ranges, variable, list, err) : 0;
}

static int parse_pattern(struct gt_pattern *pattern, const char *variable, const char *text,
			 struct gt_error *err)
{
	return text ? gt_pattern_compile(pattern, text, GT_EXACT_CASE, variable, err) : 0;
}

/* The launcher has checked these, unless someone set the variables without it. */
static int read_settings(struct gt_error *err)
{
	if (parse_pattern(&choices.included, "GPUTAPE_KERNELS", gt_settings()->kernels, err) < 0 ||
	    parse_pattern(&choices.excluded, "GPUTAPE_EXCLUDE_KERNELS",
			  gt_settings()->exclude_kernels, err) < 0 ||
	    parse_ranges(&choices.launches, "GPUTAPE_LAUNCHES", gt_settings()->launches, err) < 0)
		return -1;
	return parse_ranges(&choices.kernel_launches, "GPUTAPE_KERNEL_LAUNCHES",
			    gt_settings()->kernel_launches, err);
}

static void lock(void)
{
	struct gt_error err;

	pthread_mutex_lock(&choices.lock);
	if (choices.started)
		return;
	choices.started = true;
	gt_process_on_fork(reset_in_child);
	if ((choices.has_invalid_options = read_settings(&err) < 0))
		gt_process_note(GT_NOTE_INCOMPLETE, "no kernel was measured: %.900s", err.message);
}

static bool matches(const struct gt_pattern *pattern, gt_name mangled)
{
	const gt_name names[] = {mangled, gt_catalog_demangle(&choices.names, mangled)};

	for (size_t i = 0; pattern->is_given && i < GT_COUNT_OF(names); i++)
		if (gt_pattern_matches(pattern, gt_catalog_text(&choices.names, names[i]).bytes))
			return true;
	return false;
}

/* NULL when out of memory. */
static struct kernel_choice *find_kernel(const char *mangled)
{
	gt_name name = gt_catalog_name(&choices.names, mangled);
	struct kernel_choice *kernel = gt_array_reach(&choices.kernels, name);

	if (kernel && !kernel->is_checked) {
		kernel->is_checked = true;
		kernel->matches =
			(!choices.included.is_given || matches(&choices.included, name)) &&
			!matches(&choices.excluded, name);
	}
	return kernel;
}

bool gt_measuring_wants_kernel(const char *mangled)
{
	lock();
	const struct kernel_choice *kernel = find_kernel(mangled);
	bool wanted = kernel && kernel->matches;

	pthread_mutex_unlock(&choices.lock);
	return wanted;
}

struct gt_launch_choice gt_measuring_choose(const struct gt_call *call, const char *mangled)
{
	lock();
	struct kernel_choice *kernel = mangled ? find_kernel(mangled) : NULL;
	struct gt_launch_choice choice = choices.next;

	choices.next.launch++;
	choices.launch_count++;
	choice.kernel = mangled;
	choice.matches = !kernel || kernel->matches;
	choice.is_due = !kernel || gt_ranges_have(&choices.kernel_launches, kernel->launches++);
	choice.is_due &= !choices.has_invalid_options && !call->switched_off &&
			 gt_ranges_have(&choices.launches, (int64_t)choice.launch);
	choices.chosen_count += choice.is_due && choice.matches;
	pthread_mutex_unlock(&choices.lock);
	return choice;
}

GT_EXPORT gt_replaying_fn gputape_runtime_replaying;

void gputape_runtime_replaying(uint64_t launch, int64_t node)
{
	lock();
	choices.next = (struct gt_launch_choice){.launch = launch, .node = node};
	pthread_mutex_unlock(&choices.lock);
}

void gt_measuring_warn_if_unused(void)
{
	lock();
	if (choices.launch_count && !choices.chosen_count)
		gt_process_note(GT_NOTE_WARNING,
				"none of %" PRIu64 " launches was measured: tracing was off, or "
				"--kernels, --launches or --kernel-launches left them out",
				choices.launch_count);
	pthread_mutex_unlock(&choices.lock);
}
