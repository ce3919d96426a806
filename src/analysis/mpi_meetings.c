#include "analysis/mpi_meetings.h"

#include "base/text.h"

#include <stdlib.h>

/* How far two processes' readings of one machine's clock may differ. */
#define CLOCK_ERROR_NS 1000

/* A collective that moves nothing may return at once. */
static bool is_meeting(struct gt_catalog *catalog, const struct gt_event *call)
{
	static const char *const names[] = {"MPI_Allreduce", "MPI_Allgather", "MPI_Alltoall",
					    "MPI_Reduce_scatter_block"};
	const char *name = gt_catalog_text(catalog, call->name).bytes;

	for (size_t i = 0; i < GT_COUNT_OF(names); i++) {
		const char *rest = gt_starts_with(name, names[i]) ? name + strlen(names[i]) : "?";

		if (!*rest || strcmp(rest, "_c") == 0)
			return gt_event_integer(call, gt_catalog_name(catalog, "bytes"), 0) > 0;
	}
	return strcmp(name, "MPI_Barrier") == 0;
}

int gt_mpi_meetings_add(struct gt_mpi_meetings *meetings, struct gt_catalog *catalog,
			const struct gt_event *call, struct gt_error *err)
{
	if (call->flags & (GT_EVENT_FAILED | GT_EVENT_UNFINISHED) || !is_meeting(catalog, call))
		return 0;
	struct gt_text text = gt_event_text(call, gt_catalog_name(catalog, "communicator"));
	gt_name communicator = gt_names_add(&catalog->names, text.bytes, text.size);
	const char *name = gt_catalog_text(catalog, communicator).bytes;

	/* Between two groups, a rank waits only for the other group. */
	if (!communicator || strcmp(name, "unknown") == 0 || strstr(name, " with "))
		return 0;
	struct gt_attendance attendance = {
		.arrival = {.start = call->start, .end = gt_event_end(call), .who = call->process},
		.bytes = gt_event_integer(call, gt_catalog_name(catalog, "bytes"), 0),
		.communicator = communicator,
		.name = call->name,
	};
	uint64_t *total = gt_map_put(&meetings->totals, call->process, communicator);

	if (!total)
		return gt_fail_memory(err);
	++*total;
	if (gt_sort_later(&meetings->by_process, (struct gt_sort_key){call->process, call->start},
			  GT_RECORD(attendance), err) < 0)
		return -1;
	return 1;
}

int gt_mpi_meetings_number(struct gt_mpi_meetings *meetings, struct gt_error *err)
{
	struct gt_arrival previous = {.who = UINT32_MAX};
	struct gt_map numbers = {0};
	struct gt_sorted record;
	int status = 0;

	while (meetings->by_process && status >= 0 &&
	       (status = gt_sorter_next(meetings->by_process, &record, err)) > 0) {
		struct gt_attendance call = *(const struct gt_attendance *)record.bytes;
		uint64_t *number = gt_map_put(&numbers, call.arrival.who, call.communicator);

		if (call.arrival.who == previous.who) {
			call.arrival.gap = GT_MAX(call.arrival.start - previous.end, 0);
			call.arrival.ordinal = previous.ordinal + 1;
		}
		previous = call.arrival;
		call.total =
			(int64_t)gt_map_get(&meetings->totals, previous.who, call.communicator);
		status = number ? gt_sort_later(&meetings->by_meeting,
						(struct gt_sort_key){call.communicator,
								     (int64_t)(*number)++},
						GT_RECORD(call), err)
				: gt_fail_memory(err);
	}
	gt_map_finish(&numbers);
	gt_sorter_destroy(meetings->by_process);
	meetings->by_process = NULL;
	return status;
}

int gt_mpi_meetings_next(struct gt_mpi_meetings *meetings, struct gt_error *err)
{
	struct gt_sort_key key = meetings->ahead_key;
	struct gt_sorted record;

	meetings->group.count = 0;
	while (meetings->by_meeting) {
		if (meetings->has_ahead) {
			struct gt_attendance *member = gt_array_push(&meetings->group);

			if (!member)
				return gt_fail_memory(err);
			*member = meetings->ahead;
			key = meetings->ahead_key;
		}
		int status = gt_sorter_next(meetings->by_meeting, &record, err);

		meetings->has_ahead = status > 0;
		if (status <= 0)
			return status < 0 ? -1 : meetings->group.count > 0;
		meetings->ahead = *(const struct gt_attendance *)record.bytes;
		meetings->ahead_key = record.key;
		if (meetings->group.count &&
		    (record.key.major != key.major || record.key.minor != key.minor))
			return 1;
	}
	return 0;
}

bool gt_mpi_meeting_is_sound(const struct gt_mpi_meetings *meetings,
			     const struct gt_catalog *catalog)
{
	const struct gt_attendance *first = meetings->group.items;
	const struct gt_process *host = &catalog->processes.items[first->arrival.who];

	for (const struct gt_attendance *other = first + 1; other < first + meetings->group.count;
	     other++) {
		const struct gt_process *process = &catalog->processes.items[other->arrival.who];
		bool one_clock = host->boot_id && process->boot_id == host->boot_id &&
				 process->file == host->file;
		/* A job that was killed may have ended a meeting on some ranks only. */
		int64_t leeway = host->incomplete || process->incomplete;

		if (other->name != first->name || process->rank == host->rank ||
		    process->selective || host->selective ||
		    llabs(other->total - first->total) > leeway ||
		    (one_clock &&
		     GT_MAX(other->arrival.start, first->arrival.start) - CLOCK_ERROR_NS >
			     GT_MIN(other->arrival.end, first->arrival.end)))
			return false;
	}
	return meetings->group.count > 1;
}

void gt_mpi_meetings_finish(struct gt_mpi_meetings *meetings)
{
	free(meetings->group.items);
	gt_sorter_destroy(meetings->by_process);
	gt_sorter_destroy(meetings->by_meeting);
	gt_map_finish(&meetings->totals);
	*meetings = (struct gt_mpi_meetings){0};
}
