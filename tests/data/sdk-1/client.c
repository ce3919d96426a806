/* A program and a tool, built against the copy of version 1's headers beside it, which never
 * changes. It uses every function of that version. As a program it prints what a file holds. */
#include <errno.h>
#include <gputape/control.h>
#include <gputape/reader.h>
#include <gputape/tool.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static int print_event(void *reader, const struct gputape_event *event)
{
	printf("%s|%s|%" PRId64 "|%" PRId64 "|%" PRIu64 "|%" PRIu64 "|%u|%s",
	       gputape_event_kind_name(event->kind), event->name, event->start, event->duration,
	       event->correlation, event->bytes, event->grid[0],
	       event->flags & GPUTAPE_ON_DEVICE
		       ? gputape_reader_device_name(reader, event->process, event->device)
		       : gputape_reader_thread_name(reader, event->process, event->thread));
	for (uint32_t i = 0; i < event->argument_count; i++) {
		const struct gputape_argument *argument = event->arguments[i];

		if (argument->text)
			printf("|%s=%s", argument->name, argument->text);
		else
			printf("|%s=%" PRId64, argument->name, argument->integer);
	}
	putchar('\n');
	return 0;
}

static int stop_at_once(void *count, const struct gputape_event *event)
{
	return GPUTAPE_HAS(event, arguments) ? ++*(int *)count : 0;
}

static int check_limits(struct gputape_reader *reader)
{
	struct {
		struct gputape_query known;
		uint64_t from_the_future;
	} longer = {{.size = sizeof(longer)}, 1};
	struct gputape_process shorter = {.size = offsetof(struct gputape_process, name),
					  .name = "untouched"};
	int count = 0;

	if (gputape_reader_read(reader, &longer.known, stop_at_once, &count, NULL) != -1)
		return 10;
	longer.from_the_future = 0;
	if (gputape_reader_read(reader, &longer.known, stop_at_once, &count, NULL) != 1 ||
	    count != 1)
		return 11;
	if (gputape_reader_process(reader, 0, &shorter) || *shorter.name != 'u')
		return 12;
	return gputape_reader_process(reader, 1000, &shorter) == ERANGE ? 0 : 13;
}

/* client FILE [FROM TO] */
int main(int argc, const char **argv)
{
	struct gputape_error error = {.size = sizeof(error)};
	struct gputape_query query = {.size = sizeof(query),
				      .options = GPUTAPE_QUERY_DETAILS | GPUTAPE_QUERY_SORTED};
	struct gputape_process process = {.size = sizeof(process)};

	gputape_start_tracing();
	GPUTAPE_SCOPE("reading");
	struct gputape_reader *reader = gputape_reader_open(argv + 1, 1, &error);

	if (argc == 4) {
		query.options = GPUTAPE_QUERY_BOUNDED | GPUTAPE_QUERY_DEMANGLE;
		query.from = atoll(argv[2]);
		query.to = atoll(argv[3]);
	}
	int status = reader ? check_limits(reader) : -1;

	if (!status)
		status = gputape_reader_read(reader, &query, print_event, reader, &error);
	if (!status && !gputape_reader_process(reader, 0, &process))
		printf("%s|%s|%" PRId64 "|%s\n", gputape_version(),
		       gputape_reader_format(reader, 0), process.pid,
		       gputape_reader_warning(reader, 0) ? "doubtful" : "sound");
	if (status < 0)
		fprintf(stderr, "%s\n", error.message);
	gputape_reader_close(reader);
	return abs(status);
}

static void print_call(void *context, const struct gputape_call *call, uint64_t *scratch)
{
	struct gputape_argument first = {.size = sizeof(first)};
	char text[8];
	size_t length = gputape_call_format(call, text, sizeof(text));

	(void)scratch;
	gputape_call_argument(call, 0, &first);
	printf("%s|%s|%zu|%s=%" PRIu64 "|%s\n", (const char *)context, text, length, first.name,
	       first.bits, gputape_call_status_name(call));
}

static void print_batch(void *context, const struct gputape_event *const *events, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char *name = gputape_demangle(events[i]->name);

		printf("%s|%s\n", (const char *)context, name);
		free(name);
	}
}

int gputape_tool_start(struct gputape_tool *tool)
{
	struct gputape_callbacks callbacks = {sizeof(callbacks), "v1", .call_exit = print_call,
					      .events = print_batch};

	return gputape_tool_subscribe(tool, &callbacks);
}
