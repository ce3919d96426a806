/* `doctor`: what this machine can trace, proved on each of its GPUs. */
#include "backends/doctor/probe.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "cli/commands.h"
#include "import/input.h"
#include "import/io/span.h"
#include "launch/preload.h"
#include "launch/trial.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct doctor_args {
	const char *api;
	const char *device;
	bool probe;
};

static const struct gt_option options[] = {
	{"api", 0, GT_OPTION_TEXT, offsetof(struct doctor_args, api), "NAME",
	 "try only cuda, hip or opencl"},
	{"probe", 0, GT_OPTION_FLAG, offsetof(struct doctor_args, probe), NULL,
	 "only list that API's devices; with --device, run the small program untraced"},
	{"device", 0, GT_OPTION_TEXT, offsetof(struct doctor_args, device), "N",
	 "try only this device"},
	{0},
};

struct examination {
	char self[PATH_MAX];
	char folder[PATH_MAX];
	char tape[PATH_MAX + 16];
	const char *api;
	const char *device;
	struct gt_buffer output;
	unsigned sound, failed;
};

static void tell(const char *subject, const char *verdict, const char *detail)
{
	gt_print_line(stdout, "  %-18s %s%s%s", subject, verdict, *detail ? ": " : "", detail);
	fflush(stdout);
}

static bool check_installed(const char *subject, const char *file)
{
	struct gt_error err;
	char path[PATH_MAX];
	bool found = gt_installed_path(file, path, &err) == 0;

	tell(subject, found ? "ok" : "missing", found ? path : err.message);
	return found;
}

static void check_perf_event(const char *subject, struct perf_event_attr event, bool whole_cpu)
{
	event.size = sizeof(event);
	event.disabled = 1;
	event.exclude_kernel = event.exclude_hv = !whole_cpu;
	long fd = syscall(SYS_perf_event_open, &event, whole_cpu ? -1 : 0, whole_cpu ? 0 : -1, -1,
			  PERF_FLAG_FD_CLOEXEC);

	if (fd >= 0) {
		close((int)fd);
		tell(subject, "ok", "");
	} else if (errno == EACCES || errno == EPERM) {
		tell(subject, "missing",
		     whole_cpu ? "it needs CAP_PERFMON, or kernel.perf_event_paranoid at most 0"
			       : "it needs CAP_PERFMON, or kernel.perf_event_paranoid at most 2");
	} else {
		tell(subject, "missing", "this kernel or virtual machine has no such perf event");
	}
}

static bool check_machine(void)
{
	puts("gputape " GPUTAPE_VERSION);
	tell("back ends", *gt_built_backends ? "ok" : "missing", gt_built_backends);
	check_installed("host functions", "gputape-patcher");
	check_perf_event("CPU counters", (struct perf_event_attr){.type = PERF_TYPE_HARDWARE},
			 false);
	check_perf_event("own perf events", (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE},
			 false);
	check_perf_event("all perf events", (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE},
			 true);
	return check_installed("runtime", "libgputape-runtime.so");
}

struct sighting {
	const struct gt_catalog *catalog;
	uint64_t counts[GT_EVENT_KINDS];
};

static int count_event(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct sighting *seen = context;
	bool is_ours = gt_span_is(gt_catalog_text(seen->catalog, event->name), GT_PROBE_KERNEL);

	(void)err;
	seen->counts[event->kind] += event->kind != GT_EVENT_KERNEL || (is_ours && event->duration);
	return 0;
}

/* The tape's own warning names the cause, such as a missing CUPTI. */
static int expect_in_tape(struct examination *it, enum gt_event_kind kind, struct gt_error *err)
{
	char *const paths[] = {it->tape};
	struct gt_source *source = gt_input_open_part(paths, 1, err);
	struct sighting seen = {.catalog = source ? source->catalog : NULL};
	int status = source ? gt_source_read(source, &(struct gt_query){0}, count_event, &seen, err)
			    : -1;

	if (!status && (!seen.counts[kind] || !gt_catalog_complete(seen.catalog))) {
		const struct gt_catalog *catalog = seen.catalog;
		const char *cause =
			catalog->warnings.count
				? gt_catalog_text(catalog, catalog->warnings.items[0]).bytes
				: NULL;

		status = cause ? gt_fail(err, "%s", cause)
			       : gt_fail(err, "the tape has no %s", gt_event_kind_name(kind));
	}
	gt_source_destroy(source);
	return status;
}

static int run_under(struct examination *it, const char *command, const char *option,
		     enum gt_event_kind kind, struct gt_error *err)
{
	const char *words[] = {it->self, command, "--force",  "--output", it->tape,
			       option,	 "--",	  it->self,   "doctor",	  "--probe",
			       "--api",	 it->api, "--device", it->device, NULL};

	return gt_doctor_child(words, &it->output, err) < 0 ? -1 : expect_in_tape(it, kind, err);
}

static int replay(struct examination *it, struct gt_error *err)
{
	if (gt_doctor_child((const char *[]){it->self, "replay", "--json", it->tape, NULL},
			    &it->output, err) < 0)
		return -1;
	if (!strstr(gt_buffer_string(&it->output), "\"match\""))
		return gt_fail(err, "it compared no result");
	return 0;
}

static bool judge(const char *subject, int status, const struct gt_error *err)
{
	tell(subject, status < 0 ? "FAILED" : "ok", status < 0 ? err->message : "");
	return status == 0;
}

static bool try_device(struct examination *it, const struct gt_probe *probe)
{
	const char *alone[] = {it->self, "doctor",   "--probe",	 "--api",
			       it->api,	 "--device", it->device, NULL};
	struct gt_error err;

	if (!judge("runs untraced", gt_doctor_child(alone, &it->output, &err), &err))
		return false;
	bool traces =
		judge("trace", run_under(it, "trace", "--quiet", GT_EVENT_KERNEL, &err), &err);
	bool replays =
		judge("record", run_under(it, "record", "--quiet", GT_EVENT_CALL, &err), &err) &&
		judge("replay", replay(it, &err), &err);

	/* Most machines keep counters from ordinary users, so that is no failure. */
	if (probe->has_counters) {
		bool counts =
			run_under(it, "trace", "--counters=warps", GT_EVENT_COUNTER, &err) == 0;

		tell("counters", counts ? "ok" : "missing", counts ? "" : err.message);
	}
	return traces && replays;
}

static void try_api(struct examination *it, const struct gt_probe *probe, const char *only_device)
{
	const char *words[] = {it->self, "doctor", "--probe", "--api", it->api, NULL};
	struct gt_buffer names = {0};
	struct gt_error err = {"this build lacks it; install its headers and build gputape again"};
	bool found = probe && gt_doctor_child(words, &names, &err) == 0;
	struct gt_text rest = {names.data, found ? names.size : 0};

	if (!found) {
		printf("\n%s\n", it->api);
		tell("devices", "missing", err.message);
	}
	for (int number = 0; rest.size; number++) {
		struct gt_text name = gt_span_split(&rest, '\n');
		char device[16];

		snprintf(device, sizeof(device), "%d", number);
		if (only_device && strcmp(only_device, device) != 0)
			continue;
		putchar('\n');
		gt_print_line(stdout, "%s device %d: %.*s", it->api, number, (int)name.size,
			      name.bytes);
		fflush(stdout);
		it->device = device;
		++*(try_device(it, probe) ? &it->sound : &it->failed);
		it->device = NULL;
	}
	gt_buffer_finish(&names);
}

static int run_program(const struct gt_probed_api *api, const char *device, struct gt_text names,
		       struct gt_error *err)
{
	static uint32_t data[GT_PROBE_ITEMS];
	uint64_t number, count = 0;

	for (; names.size; count++)
		gt_span_split(&names, '\n');
	if (!gt_parse_uint(device, &number) || number >= count)
		return gt_fail(err, "%s has no device '%s'; they count from 0", api->api, device);
	for (uint32_t i = 0; i < GT_PROBE_ITEMS; i++)
		data[i] = ~i;
	if (api->probe->run((int)number, data, err) < 0)
		return -1;
	for (uint32_t i = 0; i < GT_PROBE_ITEMS; i++)
		if (data[i] != 3 * ~i + i)
			return gt_fail(err, "the GPU's result is wrong at item %u", i);
	return 0;
}

static int run_probe(const struct gt_probed_api *api, const char *device)
{
	static struct gt_buffer names;
	struct gt_error err;

	if (!api->probe)
		return gt_cli_error("this build lacks that back end");
	if (api->probe->list(&names, &err) < 0 ||
	    (device &&
	     run_program(api, device, (struct gt_text){names.data, names.size}, &err) < 0))
		return gt_cli_error("%s", err.message);
	if (!device)
		fputs(gt_buffer_string(&names), stdout);
	return 0;
}

static int examine(const struct doctor_args *settings)
{
	struct examination it = {0};
	struct gt_error err;

	if (!check_machine())
		return 1;
	if (!realpath("/proc/self/exe", it.self))
		return gt_cli_error("cannot find this program in /proc: %s", strerror(errno));
	if (gt_temp_folder_make(it.folder, &err) < 0)
		return gt_cli_error("%s", err.message);
	snprintf(it.tape, sizeof(it.tape), "%s/doctor.tape", it.folder);
	for (size_t i = 0; i < GT_PROBED_APIS; i++) {
		it.api = gt_probed_apis[i].api;
		if (!settings->api || strcasecmp(settings->api, it.api) == 0)
			try_api(&it, gt_probed_apis[i].probe, settings->device);
	}
	gt_temp_folder_remove(it.folder);
	gt_buffer_finish(&it.output);
	if (it.sound + it.failed)
		printf("\n%u of %u devices traced, recorded and replayed the test program.\n",
		       it.sound, it.sound + it.failed);
	else
		puts("\nNo device was found. Reading traces and tracing host functions need none.");
	return it.failed || !it.sound;
}

static int run(int argc, char **argv)
{
	struct doctor_args settings = {0};
	struct gt_words operands;
	size_t chosen = 0;

	gt_cli_parse(&gt_command_doctor, argc, argv, &settings, &operands);
	if (operands.count)
		return gt_cli_usage_error(&gt_command_doctor, "unexpected '%s'", operands.items[0]);
	if (!settings.api && (settings.probe || settings.device))
		return gt_cli_usage_error(&gt_command_doctor, "--probe and --device go with --api");
	while (settings.api && strcasecmp(settings.api, gt_probed_apis[chosen].api) != 0)
		if (++chosen == GT_PROBED_APIS)
			return gt_cli_usage_error(&gt_command_doctor,
						  "--api takes cuda, hip or opencl, not '%s'",
						  settings.api);
	return settings.probe ? run_probe(&gt_probed_apis[chosen], settings.device)
			      : examine(&settings);
}

const struct gt_command gt_command_doctor = {
	.name = "doctor",
	.usage = "[OPTIONS]",
	.summary = "say what this machine can trace, and try it on each GPU",
	.example = "gputape doctor",
	.options = options,
	.run = run,
};
