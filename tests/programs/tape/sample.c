/* tape_sample FILE clean|abrupt|exec|kill|wait: writes a small tape that uses every part of the
 * format, with fixed times, and ends in the way named. `wait` prints a line and reads one first. */
#include "stream/catalog.h"
#include "stream/event.h"
#include "tape/writer.h"

#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LAUNCHES 6
#define THREAD 101

static bool is_writing;

/* The writer's own readings are fixed too, but not its deadlines, which the kernel would find long
 * past. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (is_writing && clock == CLOCK_REALTIME)
		return (int)syscall(SYS_clock_gettime, clock, now);
	*now = (struct timespec){clock == CLOCK_REALTIME ? 1700000000 : 0, 8000};
	return 0;
}

static const struct gt_field launch_fields[] = {
	{"result", GT_ROLE_STATUS, GT_FIELD_UINT, "result"},
	{"correlation", GT_ROLE_CORRELATION, GT_FIELD_UINT, NULL},
	{"queue", GT_ROLE_ARGUMENT, GT_FIELD_POINTER, NULL},
	{"offset", GT_ROLE_ARGUMENT, GT_FIELD_INT, NULL},
	{"kernel", GT_ROLE_ARGUMENT, GT_FIELD_STRING, NULL},
	{"scale", GT_ROLE_ARGUMENT, GT_FIELD_DOUBLE, NULL},
};

static const struct gt_field kernel_fields[] = {
	{"name", GT_ROLE_NAME, GT_FIELD_STRING, NULL},
	{"correlation", GT_ROLE_CORRELATION, GT_FIELD_UINT, NULL},
	{"launch", GT_ROLE_LAUNCH_START, GT_FIELD_INT, NULL},
	{"thread", GT_ROLE_THREAD, GT_FIELD_INT, NULL},
	{"stream", GT_ROLE_STREAM, GT_FIELD_INT, NULL},
	{"grid_x", GT_ROLE_GRID_X, GT_FIELD_UINT, NULL},
	{"block_x", GT_ROLE_BLOCK_X, GT_FIELD_UINT, NULL},
};

static const struct gt_field upload_fields[] = {
	{"low", GT_ROLE_ARGUMENT, GT_FIELD_UINT, NULL},
	{"high", GT_ROLE_ARGUMENT, GT_FIELD_UINT, NULL},
};

static const struct gt_layout launch = {"launch", "sample", GT_EVENT_CALL, GT_EVENT_LAUNCHES,
					6,	  2,	    launch_fields, GT_TAIL_TEXT,
					"options"};
static const struct gt_layout kernel = {
	"", "", GT_EVENT_KERNEL, GT_EVENT_ON_DEVICE, 7, 5, kernel_fields, GT_TAIL_OPAQUE, NULL};
static const struct gt_layout marker = {.kind = GT_EVENT_MARKER, .tail_role = GT_TAIL_NAME};
static const struct gt_layout query = {"get_device", "sample", .kind = GT_EVENT_CALL_COUNT};
static const struct gt_layout waiting = {"wait", "sample", GT_EVENT_CALL, .flags = GT_EVENT_WAITS};
static const struct gt_layout upload = {"upload", "", GT_RECORD_OPERATION,    0,
					2,	  2,  .fields = upload_fields};

static void write_launches(struct gt_tape_writer *writer, struct gt_channel *calls)
{
	struct gt_record_head launch_head = gt_tape_writer_layout(writer, &launch);
	struct gt_record_head kernel_head = gt_tape_writer_layout(writer, &kernel);
	struct gt_record_head marker_head = gt_tape_writer_layout(writer, &marker);
	uint64_t name = gt_tape_writer_string(writer, "saxpy", 5), half = 0x3fe0000000000000;
	struct gt_channel gpu;

	gt_channel_open(&gpu, writer, GT_STREAM_EVENTS, 0);
	for (int64_t i = 0; i < LAUNCHES; i++) {
		int64_t start = 1000 + 1000 * i;
		uint64_t call[] = {i == 4 ? 2 : 0, i + 1, 0x7f0000001000, -i, name, half};
		uint64_t work[] = {name, i + 1, start, THREAD, 7, 64 + i, 256};

		gt_channel_write(calls, launch_head, start, start + 100 + i, call, "-O2",
				 i == 0 ? 3 : 0);
		gt_channel_write(&gpu, kernel_head, start + 300, start + 600, work, NULL, 0);
		if (i % 3 == 2)
			gt_channel_write(calls, marker_head, start - 2010, start + 700, NULL,
					 "step", 4);
		if (i == 2)
			gt_channel_advance(calls, 0);
	}
	gt_channel_close(&gpu);

	struct gt_open_range *range = &calls->chunk->ranges[0];

	range->type = marker_head.type;
	range->name_size = (uint16_t)snprintf(range->name, sizeof(range->name), "epoch");
	range->start = 900;
}

static void write_upload(struct gt_tape_writer *writer)
{
	char data[200] = "some data";
	struct gt_digest digest = gt_tape_writer_blob(writer, data, sizeof(data));
	uint64_t fields[] = {digest.low, digest.high};
	struct gt_channel operations;

	gt_channel_open(&operations, writer, GT_STREAM_OPERATIONS, THREAD);
	gt_channel_write(&operations, gt_tape_writer_layout(writer, &upload), 950, 960, fields,
			 NULL, 0);
	gt_channel_close(&operations);
	gt_tape_writer_note(writer, GT_NOTE_UNREPLAYABLE, "memory is shared with another process");
}

int main(int argc, char **argv)
{
	const char *ending = argc == 3 ? argv[2] : "";
	struct gt_error err = {"usage: tape_sample FILE ENDING"};
	struct gt_tape_writer *writer =
		*ending ? gt_tape_writer_create(
				  argv[1], &(struct gt_tape_writer_options){.live = true}, &err)
			: NULL;
	static struct gt_channel calls;

	if (!writer)
		return fprintf(stderr, "%s\n", err.message), 1;
	is_writing = true;
	gt_tape_writer_property(writer, "pid", "%d", 100);
	gt_tape_writer_property(writer, "name", "sample");
	gt_tape_writer_track(writer, GT_TRACK_THREAD, 0, THREAD, "main");
	gt_tape_writer_value_name(writer, "result", 0, "SUCCESS");
	gt_channel_open(&calls, writer, GT_STREAM_EVENTS, THREAD);
	write_upload(writer);
	write_launches(writer, &calls);

	uint16_t counted = gt_tape_writer_layout(writer, &query).type;

	for (int i = 0; i < 40; i++)
		gt_channel_count(&calls, counted);
	calls.chunk->calls[0].type = gt_tape_writer_layout(writer, &waiting).type;
	calls.chunk->calls[0].start = 7000;
	if (strcmp(ending, "wait") == 0 &&
	    (puts("ready") < 0 || fflush(stdout) || getchar() == EOF))
		return 1;
	if (strcmp(ending, "kill") == 0)
		raise(SIGKILL);
	if (strcmp(ending, "abrupt") == 0)
		_exit(gt_tape_writer_close(writer, GT_ENDING_ABRUPT, &err));
	calls.chunk->calls[0].start = calls.chunk->ranges[0].start = 0;
	if (strcmp(ending, "exec") == 0) {
		gt_tape_writer_expect_end(writer, true);
		execlp("true", "true", NULL);
	}
	return gt_tape_writer_close(writer, GT_ENDING_CLEAN, &err) < 0;
}
