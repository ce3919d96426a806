#include "analysis/merge/merge_meetings.h"

#include "analysis/mpi_meetings.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Clocks that nothing disciplines drift apart by less than one part in this many. */
#define STEADINESS 5000

/* What must be added to a part's shift lies between these. */
struct shift_bounds {
	int64_t meetings;
	__int128 least, most;
	int64_t first, last;
};

struct meeting_survey {
	struct gt_catalog *catalog;
	struct gt_mpi_meetings meetings;
	const struct gt_merge_part *parts;
	const size_t *part_of;
	size_t reference;
	struct shift_bounds *bounds;
};

static int add_call(void *context, const struct gt_event *event, struct gt_error *err)
{
	struct meeting_survey *survey = context;

	if (event->kind != GT_EVENT_CALL ||
	    strcmp(gt_catalog_text(survey->catalog, event->category).bytes, "mpi") != 0)
		return 0;
	return gt_mpi_meetings_add(&survey->meetings, survey->catalog, event, err) < 0 ? -1 : 0;
}

static void narrow(struct shift_bounds *bounds, __int128 least, __int128 most, int64_t time)
{
	if (!bounds->meetings++)
		*bounds = (struct shift_bounds){1, least, most, time, time};
	bounds->least = GT_MAX(bounds->least, least);
	bounds->most = GT_MIN(bounds->most, most);
	bounds->first = GT_MIN(bounds->first, time);
	bounds->last = GT_MAX(bounds->last, time);
}

static void weigh_meeting(struct meeting_survey *survey)
{
	const struct gt_attendance *group = survey->meetings.group.items;
	const struct gt_attendance *end = group + survey->meetings.group.count;
	int64_t last_in = INT64_MIN, first_out = INT64_MAX;

	for (const struct gt_attendance *call = group; call < end; call++) {
		if (survey->part_of[call->arrival.who] == survey->reference) {
			last_in = GT_MAX(last_in, call->arrival.start);
			first_out = GT_MIN(first_out, call->arrival.end);
		}
	}
	for (const struct gt_attendance *call = group; call < end && last_in > INT64_MIN; call++) {
		size_t part = survey->part_of[call->arrival.who];
		__int128 apart = (__int128)survey->parts[survey->reference].shift -
				 survey->parts[part].shift;

		if (part != survey->reference)
			narrow(&survey->bounds[part], apart + last_in - call->arrival.end,
			       apart + first_out - call->arrival.start, call->arrival.start);
	}
}

static int survey_meetings(struct meeting_survey *survey, struct gt_source *input,
			   struct gt_error *err)
{
	struct gt_query query = {.key_details = true, .kinds = GT_KIND_BIT(GT_EVENT_CALL)};
	int status;

	if (gt_source_read(input, &query, add_call, survey, err) < 0 ||
	    gt_mpi_meetings_number(&survey->meetings, err) < 0)
		return -1;
	while ((status = gt_mpi_meetings_next(&survey->meetings, err)) > 0)
		if (gt_mpi_meeting_is_sound(&survey->meetings, survey->catalog))
			weigh_meeting(survey);
	return status;
}

static void move_by(struct gt_merge_part *part, __int128 distance)
{
	part->shift =
		(int64_t)GT_MAX(GT_MIN(part->shift + distance, GT_TIME_LIMIT), -GT_TIME_LIMIT);
}

static void correct(struct gt_merge_part *part, struct shift_bounds bounds,
		    struct gt_catalog *catalog, const struct gt_merge_options *options)
{
	const char *file = options->files[part->clocks.file].label;
	const char *host = gt_catalog_text(catalog, part->clocks.host).bytes;
	__int128 width = bounds.most - bounds.least, middle = bounds.least + width / 2;
	/* A real-time clock that fits may well be closer than the middle is. */
	bool fits = bounds.least <= 0 && bounds.most >= 0;
	__int128 shift = part->shift + (fits ? 0 : middle);
	__int128 error = fits ? GT_MAX(-bounds.least, bounds.most) : GT_MAX(width, -width) / 2;
	char line[1024];

	if (-width > (bounds.last - bounds.first) / STEADINESS || shift < -GT_TIME_LIMIT ||
	    shift > GT_TIME_LIMIT || error > GT_TIME_LIMIT) {
		gt_catalog_warn(catalog,
				"%s (%s): its MPI collectives fit no one offset, so only the "
				"real-time clock aligns it",
				file, host);
		return;
	}
	snprintf(line, sizeof(line),
		 "%.500s (%.100s): MPI collectives correct that by %+" PRId64 " ns, %s %s", file,
		 host, (int64_t)(shift - part->shift),
		 width < 0 ? "and show a drift of" : "to within",
		 gt_label_duration((int64_t)(width < 0 ? 2 * error : error)).text);
	options->explain(line);
	part->shift = (int64_t)shift;
}

static bool is_other_machine(const struct gt_merge_part *part,
			     const struct gt_merge_part *reference,
			     const struct gt_merge_options *options)
{
	return part->clocks.boot_id && reference->clocks.boot_id &&
	       part->clocks.boot_id != reference->clocks.boot_id && part->clocks.rank >= 0 &&
	       !options->files[part->clocks.file].has_offset;
}

int gt_merge_by_meetings(struct gt_source *input, struct gt_merge_part *parts, size_t count,
			 const size_t *part_of, const struct gt_merge_options *options,
			 struct gt_error *err)
{
	struct meeting_survey survey = {
		.catalog = input->catalog, .parts = parts, .part_of = part_of};
	bool any = false;

	while (survey.reference + 1 < count && parts[survey.reference].clocks.rank < 0)
		survey.reference++;
	for (size_t i = 0; i < count; i++)
		any |= is_other_machine(&parts[i], &parts[survey.reference], options);
	if (!any || options->files[parts[survey.reference].clocks.file].has_offset)
		return 0;
	survey.bounds = calloc(count, sizeof(*survey.bounds));
	int status = survey.bounds ? survey_meetings(&survey, input, err) : gt_fail_memory(err);

	for (size_t i = 0; status == 0 && i < count; i++) {
		int64_t before = parts[i].shift;

		if (!survey.bounds[i].meetings ||
		    !is_other_machine(&parts[i], &parts[survey.reference], options))
			continue;
		correct(&parts[i], survey.bounds[i], input->catalog, options);
		/* Such as a system trace of that machine. */
		for (size_t k = 0; k < count; k++)
			if (parts[k].beside == i && parts[k].evidence == GT_EVIDENCE_SAME_BOOT &&
			    !survey.bounds[k].meetings && k != survey.reference)
				move_by(&parts[k], (__int128)parts[i].shift - before);
	}
	gt_mpi_meetings_finish(&survey.meetings);
	free(survey.bounds);
	return status;
}
