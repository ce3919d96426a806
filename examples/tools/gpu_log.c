/* Batches: writes kernels, copies, markers, counters and samples to gpu_log.PID.tsv as they arrive.
 * The correlation id joins a kernel to its counters, and to its launch in the tape.
 *
 *   gputape trace --tool ./libgpu_log.so -- ./program
 */
#include <errno.h>
#include <gputape/tool.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void write_name(FILE *file, const char *name, char separator)
{
	char *readable = gputape_demangle(name);

	for (const char *at = readable ? readable : name; *at; at++)
		fputc((unsigned char)*at < ' ' ? ' ' : *at, file);
	fputc(separator, file);
	free(readable);
}

static void write_events(void *file, const struct gputape_event *const *events, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct gputape_event *event = events[i];

		fprintf(file, "%s\t%" PRIu64 "\t", gputape_event_kind_name(event->kind),
			event->correlation);
		write_name(file, event->name, '\t');
		fprintf(file, "duration_ns\t%" PRId64 "\n", event->duration);
	}
	/* What stays in the buffer would be written again by a forked child. */
	fflush(file);
}

static void write_measurements(void *file, const struct gputape_measurement *const *results,
			       size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct gputape_measurement *result = results[i];

		fprintf(file, "%s\t%" PRIu64 "\t",
			result->kind == GPUTAPE_MEASURED_COUNTER ? "counter" : "samples",
			result->correlation);
		write_name(file, result->kernel, '\t');
		write_name(file, result->name, '\t');
		fprintf(file, "%.17g\n", result->value);
	}
	fflush(file);
}

static void close_file(void *file, uint64_t lost)
{
	if (lost)
		fprintf(stderr, "gpu_log: %" PRIu64 " records are missing\n", lost);
	if (ferror(file) | fclose(file))
		fprintf(stderr, "gpu_log: the file could not be written whole\n");
}

int gputape_tool_start(struct gputape_tool *tool)
{
	char path[64];

	snprintf(path, sizeof(path), "gpu_log.%d.tsv", (int)getpid());
	FILE *file = fopen(path, "we");

	if (!file)
		return errno;
	fputs("kind\tcorrelation\tname\tquantity\tvalue\n", file);
	fflush(file);
	struct gputape_callbacks callbacks = {.size = sizeof(callbacks),
					      .context = file,
					      .events = write_events,
					      .measurements = write_measurements,
					      .finish = close_file};

	return gputape_tool_subscribe(tool, &callbacks);
}
