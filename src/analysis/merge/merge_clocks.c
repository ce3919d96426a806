#include "analysis/merge/merge_clocks.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

/* A time after 2001 is a date: no machine has been up for 31 years. */
#define EARLIEST_DATE (1000000000 * GT_NS_PER_S)
/* Two files that put a boot this close together saw the same one. */
#define SAME_BOOT_NS GT_NS_PER_MS
/* Traces that count from their own start all overlap. An overlap means something only when it is
 * this many lengths away from zero. */
#define LENGTHS_FROM_ZERO 10

struct alignment {
	struct gt_merge_part *parts;
	size_t count;
	const struct gt_merge_options *options;
	struct gt_catalog *catalog;
	size_t reference;
};

struct match {
	enum gt_evidence evidence;
	enum gt_clock_id clock;
	__int128 shift; /* From the moving part's own times to the placed part's own. */
};

struct part_label {
	char text[512];
};

/* The boot clock comes first because it also counts time spent suspended. */
static const enum gt_clock_id since_boot[] = {GT_CLOCK_BOOTTIME, GT_CLOCK_MONOTONIC};

static const char *const clock_names[GT_CLOCKS] = {
	[GT_CLOCK_REALTIME] = "real-time",
	[GT_CLOCK_MONOTONIC] = "monotonic",
	[GT_CLOCK_BOOTTIME] = "boot",
};

static const struct gt_merge_file *file_of(const struct alignment *alignment, size_t part)
{
	return &alignment->options->files[alignment->parts[part].clocks.file];
}

static struct part_label label_of(const struct alignment *alignment, size_t part)
{
	const struct gt_process *clocks = &alignment->parts[part].clocks;
	const char *file = file_of(alignment, part)->label;
	struct part_label label;

	if (clocks->host)
		snprintf(label.text, sizeof(label.text), "%s (%s)", file,
			 gt_catalog_text(alignment->catalog, clocks->host).bytes);
	else if (clocks->rank >= 0)
		snprintf(label.text, sizeof(label.text), "%s (rank %" PRId32 ")", file,
			 clocks->rank);
	else
		snprintf(label.text, sizeof(label.text), "%s", file);
	return label;
}

static bool names_a_clock(const struct gt_merge_part *part)
{
	for (int clock = 0; clock < GT_CLOCKS; clock++)
		if (part->clocks.has_clock[clock])
			return true;
	return false;
}

static bool share(const struct gt_process *a, const struct gt_process *b, enum gt_clock_id clock)
{
	return a->has_clock[clock] && b->has_clock[clock];
}

static __int128 difference(const struct gt_process *placed, const struct gt_process *moving,
			   enum gt_clock_id clock)
{
	return (__int128)moving->clock_offset[clock] - placed->clock_offset[clock];
}

static bool known_apart(const struct gt_process *a, const struct gt_process *b)
{
	if (a->boot_id && b->boot_id)
		return a->boot_id != b->boot_id;
	return a->host && b->host && a->host != b->host;
}

static bool same_boot(const struct gt_process *a, const struct gt_process *b,
		      enum gt_clock_id clock)
{
	if (a->boot_id && b->boot_id)
		return a->boot_id == b->boot_id;
	if (known_apart(a, b) || !share(a, b, GT_CLOCK_REALTIME))
		return false;
	__int128 disagreement = difference(a, b, clock) - difference(a, b, GT_CLOCK_REALTIME);

	return disagreement > -SAME_BOOT_NS && disagreement < SAME_BOOT_NS;
}

static bool overlap(const struct gt_merge_part *placed, const struct gt_merge_part *moving,
		    __int128 shift)
{
	return placed->has_span && moving->has_span && moving->first + shift <= placed->last &&
	       placed->first <= moving->last + shift;
}

static bool far_from_zero(const struct gt_merge_part *part)
{
	return part->first >= GT_NS_PER_S &&
	       part->first / LENGTHS_FROM_ZERO >= part->last - part->first;
}

static struct match match_by_clock(const struct gt_merge_part *placed,
				   const struct gt_merge_part *moving)
{
	const struct gt_process *a = &placed->clocks, *b = &moving->clocks;
	struct match best = {.evidence = GT_EVIDENCE_NONE};

	if (share(a, b, GT_CLOCK_REALTIME))
		best = (struct match){GT_EVIDENCE_REAL_TIME, GT_CLOCK_REALTIME,
				      difference(a, b, GT_CLOCK_REALTIME)};
	for (size_t i = 0; i < GT_COUNT_OF(since_boot); i++) {
		struct match match = {GT_EVIDENCE_SAME_BOOT, since_boot[i],
				      difference(a, b, since_boot[i])};

		if (!share(a, b, match.clock))
			continue;
		if (same_boot(a, b, match.clock))
			return match;
		match.evidence = GT_EVIDENCE_OVERLAP_ON_CLOCK;
		if (match.evidence < best.evidence && !known_apart(a, b) &&
		    overlap(placed, moving, match.shift))
			best = match;
	}
	return best;
}

static struct match match_parts(const struct gt_merge_part *placed,
				const struct gt_merge_part *moving, bool may_assume)
{
	struct match match = match_by_clock(placed, moving);

	if (match.evidence <= GT_EVIDENCE_REAL_TIME ||
	    (match.evidence != GT_EVIDENCE_NONE && may_assume))
		return match;
	if (placed->clocks.file == moving->clocks.file)
		return (struct match){.evidence = GT_EVIDENCE_SAME_FILE};
	if (may_assume && !known_apart(&placed->clocks, &moving->clocks) &&
	    overlap(placed, moving, 0) && far_from_zero(placed) && far_from_zero(moving))
		return (struct match){.evidence = GT_EVIDENCE_OVERLAP};
	return (struct match){.evidence = GT_EVIDENCE_NONE};
}

/* Offers a newly placed part to each that is still waiting, which keeps its best match. */
static void offer(struct alignment *alignment, size_t index)
{
	struct gt_merge_part *placed = &alignment->parts[index];

	placed->placed = true;
	for (size_t i = 0; i < alignment->count; i++) {
		struct gt_merge_part *part = &alignment->parts[i];

		if (part->placed)
			continue;
		struct match match = match_parts(placed, part, !file_of(alignment, i)->has_offset);

		if (match.evidence < part->evidence) {
			part->evidence = match.evidence;
			part->clock = match.clock;
			part->beside = index;
			part->aligned = placed->aligned + match.shift;
		}
	}
}

/* The part whose times stay as they are: the first that the user did not move, and among those
 * one that others can be aligned with. */
static size_t choose_reference(const struct alignment *alignment)
{
	size_t best = 0;
	int best_score = -1;

	for (size_t i = 0; i < alignment->count; i++) {
		const struct gt_merge_part *part = &alignment->parts[i];
		int score = !part->empty * 4 + !file_of(alignment, i)->has_offset * 2 +
			    names_a_clock(part);

		if (score > best_score) {
			best = i;
			best_score = score;
		}
	}
	return best;
}

/* The waiting part with the best match; of those with none, one that the user placed. */
static size_t choose_next(const struct alignment *alignment)
{
	size_t best = alignment->count;
	int best_rank = 0;

	for (size_t i = 0; i < alignment->count; i++) {
		int rank =
			(int)alignment->parts[i].evidence * 2 + !file_of(alignment, i)->has_offset;

		if (!alignment->parts[i].placed && (best == alignment->count || rank < best_rank)) {
			best = i;
			best_rank = rank;
		}
	}
	return best;
}

static int refuse(const struct alignment *alignment, size_t index, struct gt_error *err)
{
	const struct gt_merge_part *part = &alignment->parts[index];
	const struct gt_merge_part *reference = &alignment->parts[alignment->reference];
	const char *file = file_of(alignment, index)->label;
	const char *reason = !names_a_clock(part) ? "it does not say which clock it used"
			     : !names_a_clock(reference)
				     ? "that file does not say which clock it used"
				     : "they share no clock";

	return gt_fail(
		err,
		"%s: cannot be aligned with %s: %s. Add '--offset %s=0' to keep its times, or "
		"'--offset %s=%" PRId64 "ns' to start them together",
		file, file_of(alignment, alignment->reference)->label, reason, file, file,
		(int64_t)(reference->first + reference->aligned - part->first));
}

static int place_parts(struct alignment *alignment, struct gt_error *err)
{
	for (size_t next = alignment->reference; next < alignment->count;
	     next = choose_next(alignment)) {
		struct gt_merge_part *part = &alignment->parts[next];
		const struct gt_merge_file *file = file_of(alignment, next);
		bool unmatched = part->evidence == GT_EVIDENCE_NONE;

		if (unmatched && next != alignment->reference && !file->has_offset)
			return refuse(alignment, next, err);
		/* An offset that corrects a clock is the file's alone; one that stands in for a
		 * clock carries over to whatever is aligned with the file. */
		bool stands_in = unmatched && next != alignment->reference;
		bool carried = !unmatched && alignment->parts[part->beside].carries_offset &&
			       alignment->parts[part->beside].clocks.file == part->clocks.file;

		if (stands_in)
			part->aligned = file->offset;
		part->carries_offset = stands_in || carried;
		__int128 shift = part->aligned + (part->carries_offset ? 0 : file->offset);

		if (shift < -GT_TIME_LIMIT || shift > GT_TIME_LIMIT)
			return gt_fail(err,
				       "%s: its clock data or offset moves it by over 146 years",
				       file->label);
		part->shift = (int64_t)shift;
		offer(alignment, next);
	}
	return 0;
}

static void describe_evidence(struct gt_buffer *line, const struct alignment *alignment,
			      size_t index)
{
	const struct gt_merge_part *part = &alignment->parts[index];
	struct part_label other = label_of(alignment, part->beside);

	if (part->evidence == GT_EVIDENCE_NONE)
		gt_buffer_text(line, index == alignment->reference ? "sets the timeline's clock"
								   : "keeps its own clock");
	else if (part->evidence >= GT_EVIDENCE_OVERLAP)
		gt_buffer_printf(line, "taken to be on the clock of %s", other.text);
	else
		gt_buffer_printf(line, "aligned with %s by the %s clock", other.text,
				 clock_names[part->clock]);
	if (part->evidence == GT_EVIDENCE_SAME_BOOT)
		gt_buffer_text(line, " of the same machine");
	if (part->evidence == GT_EVIDENCE_REAL_TIME &&
	    (part->dated || alignment->parts[part->beside].dated))
		gt_buffer_text(line, " (the times are dates)");
}

static void explain(const struct alignment *alignment, size_t index)
{
	const struct gt_merge_file *file = file_of(alignment, index);
	struct gt_buffer line = {0};

	gt_buffer_printf(&line, "%s: ", label_of(alignment, index).text);
	describe_evidence(&line, alignment, index);
	if (file->has_offset)
		gt_buffer_printf(&line, ", plus an offset of %s",
				 gt_label_duration(file->offset).text);
	if (alignment->parts[index].shift)
		gt_buffer_printf(&line, "; its times move by %+" PRId64 " ns",
				 alignment->parts[index].shift);
	alignment->options->explain(gt_buffer_string(&line));
	gt_buffer_finish(&line);
}

static void warn_of_doubts(const struct alignment *alignment, size_t index)
{
	const struct gt_merge_part *part = &alignment->parts[index];
	const struct gt_merge_part *beside = &alignment->parts[part->beside];
	struct part_label self = label_of(alignment, index);
	struct part_label other = label_of(alignment, part->beside);
	int64_t moved = part->shift - beside->shift;

	if (part->evidence == GT_EVIDENCE_OVERLAP_ON_CLOCK || part->evidence == GT_EVIDENCE_OVERLAP)
		gt_catalog_warn(
			alignment->catalog,
			"%s: only their overlap in time says that it shares a clock with %s; "
			"if it does not, place it with --offset",
			self.text, other.text);
	if (part->evidence == GT_EVIDENCE_SAME_FILE && known_apart(&part->clocks, &beside->clocks))
		gt_catalog_warn(alignment->catalog,
				"%s: shares no clock with %s, so their times cannot be compared",
				self.text, other.text);
	if (part->evidence <= GT_EVIDENCE_REAL_TIME && part->has_span && beside->has_span &&
	    !overlap(beside, part, moved)) {
		__int128 after = (__int128)part->first + moved - beside->last;
		__int128 gap = after > 0 ? after : (__int128)beside->first - part->last - moved;

		gt_catalog_warn(alignment->catalog,
				"%s: %s %s %s %s; if they ran together, correct it with --offset",
				self.text, after > 0 ? "begins" : "ends",
				gt_label_duration((int64_t)GT_MIN(gap, INT64_MAX)).text,
				after > 0 ? "after the end of" : "before the start of", other.text);
	}
}

int gt_merge_align(struct gt_merge_part *parts, size_t count,
		   const struct gt_merge_options *options, struct gt_catalog *catalog,
		   struct gt_error *err)
{
	struct alignment alignment = {parts, count, options, catalog, 0};
	size_t with_events = 0;

	if (!count)
		return 0;
	for (struct gt_merge_part *part = parts; part < parts + count; part++) {
		part->evidence = GT_EVIDENCE_NONE;
		part->placed = part->empty;
		part->dated =
			!names_a_clock(part) && part->has_span && part->first >= EARLIEST_DATE;
		part->clocks.has_clock[GT_CLOCK_REALTIME] |= part->dated;
		with_events += !part->empty;
	}
	alignment.reference = choose_reference(&alignment);
	if (place_parts(&alignment, err) < 0)
		return -1;
	for (size_t i = 0; with_events > 1 && i < count; i++) {
		if (!parts[i].empty) {
			explain(&alignment, i);
			warn_of_doubts(&alignment, i);
		}
	}
	return 0;
}
