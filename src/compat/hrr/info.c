#include "compat/hrr/info.h"

#include "base/names.h"
#include "base/order.h"
#include "base/text.h"
#include "import/io/span.h"

#include <inttypes.h>
#include <stdlib.h>

#define RULE "========================================"
#define LISTED_KERNELS 20

struct tally {
	const char *name;
	uint64_t count;
	/* Of a kernel: the one that followed it last. */
	struct gt_text next;
	gt_name next_number;
};

struct summary {
	struct gt_hrr_counts counts;
	struct gt_map threads;
	uint64_t latest_thread;
	gt_name latest_kernel;
	GT_ARRAY(struct tally) types;	/* By type. */
	GT_ARRAY(struct tally) kernels; /* By the number of the name. */
	struct gt_names names;
	struct gt_hrr_event first[LISTED_KERNELS];
	bool failed;
};

struct cut_name {
	char text[64];
};

/* The name, or its beginning and "..." if it has more than `limit` bytes. */
static struct cut_name cut_name(struct gt_text name, size_t limit)
{
	bool is_long = name.size > limit;
	struct cut_name cut;

	snprintf(cut.text, sizeof(cut.text), "%.*s%s", (int)(is_long ? limit - 3 : name.size),
		 name.bytes, is_long ? "..." : "");
	return cut;
}

void gt_hrr_describe_launch(struct gt_buffer *out, const struct gt_hrr_event *event,
			    uint64_t stream, size_t arguments)
{
	gt_buffer_printf(out, "stream=0x%" PRIx64 " %s %s/%s args=%zu", stream,
			 cut_name(event->kernel, 40).text, gt_triple(event->grid).text,
			 gt_triple(event->block).text, arguments);
}

struct info_column {
	const char *heading;
	int width; /* 0 for the last. */
};

static void print_headings(const struct info_column *columns, bool underlined)
{
	for (int line = 0; line <= underlined; line++) {
		fputs(" ", stdout);
		for (const struct info_column *column = columns;; column++) {
			printf(" %-*.*s", column->width, (int)strlen(column->heading),
			       line ? "--------------------" : column->heading);
			if (!column->width)
				break;
		}
		putchar('\n');
	}
}

void gt_hrr_print_root(const char *path, int64_t owner_pid, const struct gt_hrr_process *processes,
		       size_t count)
{
	gt_print_line(stdout, "HRR Archive Root: %s", path);
	printf(RULE "\nCapture Mode: in-tree\nOwner PID:    %" PRId64 "\nProcesses:    %zu\n\n",
	       owner_pid, count);
	print_headings((const struct info_column[]){{"PID", 12},
						    {"Parent PID", 12},
						    {"Complete", 10},
						    {"Events", 12},
						    {"Blobs", 10},
						    {"Path", 0}},
		       true);
	for (const struct gt_hrr_process *it = processes; it < processes + count; it++)
		gt_print_line(stdout,
			      "  %-12" PRId64 " %-12" PRId64 " %-10s %-12" PRIu64 " %-10" PRIu64
			      " %s",
			      it->pid, it->parent_pid, it->complete ? "yes" : "NO", it->events,
			      it->blobs, it->path);
	putchar('\n');
}

static void count_event(void *context, const struct gt_hrr_event *event)
{
	struct gt_hrr_counts *counts = context;

	counts->events++;
	counts->kernels += event->kernel.bytes != NULL;
}

int gt_hrr_count(struct gt_hrr_archive *archive, struct gt_hrr_counts *counts, struct gt_error *err)
{
	*counts = (struct gt_hrr_counts){0};
	return archive->read(archive, false, count_event, counts, err);
}

static void add_to(struct summary *summary, struct tally *tally, const char *name)
{
	summary->failed |= !tally;
	if (tally) {
		tally->name = name;
		tally->count++;
	}
}

static void keep_if_early(struct summary *summary, const struct gt_hrr_event *launch,
			  struct gt_text name)
{
	size_t place = GT_MIN(summary->counts.kernels, LISTED_KERNELS);

	for (; place && summary->first[place - 1].sequence > launch->sequence; place--)
		if (place < LISTED_KERNELS)
			summary->first[place] = summary->first[place - 1];
	if (place < LISTED_KERNELS) {
		summary->first[place] = *launch;
		summary->first[place].kernel = name;
	}
}

/* A program repeats its launches, and comparing a name costs less than hashing it. */
static void add_launch(struct summary *summary, const struct gt_hrr_event *launch)
{
	struct tally *latest = gt_array_reach(&summary->kernels, summary->latest_kernel);

	summary->failed |= !latest;
	if (!latest)
		return;
	struct gt_text name = launch->kernel;

	if (!latest->next.bytes || latest->next.size != name.size ||
	    memcmp(latest->next.bytes, name.bytes, name.size) != 0) {
		latest->next_number = gt_names_add(&summary->names, name.bytes, name.size);
		latest->next = gt_names_get(&summary->names, latest->next_number);
	}
	name = latest->next;
	summary->latest_kernel = latest->next_number;
	add_to(summary, gt_array_reach(&summary->kernels, summary->latest_kernel), name.bytes);
	keep_if_early(summary, launch, name);
}

static void summarise_event(void *context, const struct gt_hrr_event *event)
{
	struct summary *summary = context;

	if (!summary->counts.events || event->thread != summary->latest_thread)
		summary->failed |= !gt_map_put(&summary->threads, event->thread, 0);
	summary->latest_thread = event->thread;
	add_to(summary, gt_array_reach(&summary->types, event->type), event->type_name);
	if (event->kernel.bytes)
		add_launch(summary, event);
	count_event(&summary->counts, event);
}

static void print_head(const struct gt_hrr_archive *archive, const struct summary *summary)
{
	static const char *const endings[] = {
		[GT_HRR_CLEAN] = "yes (clean shutdown)",
		[GT_HRR_TORN] = "NO (crash-truncated; trailing torn record discarded)",
		[GT_HRR_NO_TRAILER] = "NO (no shutdown trailer; capture likely crashed)",
	};

	gt_print_line(stdout, "HRR Archive: %s", archive->path);
	printf(RULE "\nComplete:     %s\nRecovered:    %" PRIu64 " events\nEvents:       %" PRIu64
		    "\nKernels:      %" PRIu64 "\nBlobs:        %" PRIu64 "\nCode Objects: %" PRIu64
		    "\nThreads:      %zu\n\n",
	       endings[archive->ending], summary->counts.events, summary->counts.events,
	       summary->counts.kernels, archive->blobs, archive->code_objects,
	       summary->threads.count);
	puts("Event Type Breakdown:");
	print_headings((const struct info_column[]){{"Type", 22}, {"Count", 0}}, true);
	for (size_t i = 0; i < summary->types.count; i++)
		if (summary->types.items[i].count)
			printf("  %-22s %" PRIu64 "\n", summary->types.items[i].name,
			       summary->types.items[i].count);
	putchar('\n');
}

static void print_first_kernels(const struct summary *summary)
{
	printf("Kernel Summary (first %d):\n", LISTED_KERNELS);
	print_headings(
		(const struct info_column[]){
			{"ID", 4}, {"Kernel", 50}, {"Grid", 15}, {"Block", 15}, {"SharedMem", 0}},
		true);
	for (size_t i = 0; i < GT_MIN(summary->counts.kernels, LISTED_KERNELS); i++) {
		const struct gt_hrr_event *event = &summary->first[i];

		gt_print_line(stdout, "  %-4zu %-50s %-15s %-15s %" PRIu64, i,
			      cut_name(event->kernel, 50).text, gt_triple(event->grid).text,
			      gt_triple(event->block).text, event->shared_bytes);
	}
	if (summary->counts.kernels > LISTED_KERNELS)
		printf("  ... and %" PRIu64 " more\n", summary->counts.kernels - LISTED_KERNELS);
	putchar('\n');
}

static int compare_tallies(const void *a, const void *b)
{
	const struct tally *left = a, *right = b;

	return strcmp(left->count ? left->name : "", right->count ? right->name : "");
}

static void print_kernel_counts(struct summary *summary)
{
	gt_array_sort(&summary->kernels, compare_tallies);
	puts("Kernel Call Counts:");
	print_headings((const struct info_column[]){{"Kernel", 60}, {"Calls", 0}}, true);
	for (size_t i = 0; i < summary->kernels.count; i++) {
		const struct tally *tally = &summary->kernels.items[i];

		if (tally->count)
			gt_print_line(stdout, "  %-60s %" PRIu64,
				      cut_name(gt_span(tally->name), 60).text, tally->count);
	}
	putchar('\n');
}

static void print_event(void *context, const struct gt_hrr_event *event)
{
	(void)context;
	gt_print_line(stdout, "  %-6" PRIu64 " %-10" PRIu64 " %-16" PRId64 " %-22s %s",
		      event->sequence, event->thread, event->time, event->type_name,
		      event->details);
}

int gt_hrr_print_archive(struct gt_hrr_archive *archive, bool with_events, struct gt_error *err)
{
	struct summary summary = {0};
	int status = archive->read(archive, false, summarise_event, &summary, err);

	if (status == 0 && (summary.failed || summary.names.failed))
		status = gt_fail_memory(err);
	if (status == 0)
		print_head(archive, &summary);
	if (status == 0 && summary.counts.kernels) {
		print_first_kernels(&summary);
		print_kernel_counts(&summary);
	}
	if (status == 0 && with_events) {
		puts("Event Log:");
		print_headings((const struct info_column[]){{"Seq", 6},
							    {"Thread", 10},
							    {"Timestamp(ns)", 16},
							    {"Type", 22},
							    {"Details", 0}},
			       false);
		status = archive->read(archive, true, print_event, NULL, err);
	}
	gt_map_finish(&summary.threads);
	gt_names_finish(&summary.names);
	free(summary.types.items);
	free(summary.kernels.items);
	return status;
}
