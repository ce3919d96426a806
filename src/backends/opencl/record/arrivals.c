/* What a read brings back must be hashed after it has arrived, and before the program can know
 * that and change it. The event's callback usually does it; since that may come late, so does
 * every call that could tell the program. */
#include "backends/opencl/record/command.h"

#include "runtime/process.h"

#include <pthread.h>
#include <stdlib.h>

#define POLL_NS (GT_NS_PER_MS / 20)
#define SETTLE_EVERY 256

struct arrival {
	uint64_t id;
	uint64_t check; /* 0 when there is nothing to compare. */
	bool is_spoilt; /* Its memory may change or go before it can be hashed. */
	struct gt_place to;
	struct gt_extent extent;
	cl_event event;
	bool has_ended;	  /* Only its event is left to release. */
	bool in_callback; /* The program's, which may be waiting for the thread that settles. */
};

static struct arrivals {
	/* One thread at a time asks about the events and releases them, and only it removes. */
	pthread_mutex_t settling;
	_Atomic uint64_t added;
	GT_ARRAY(struct arrival) list; /* In the order of their ids. */
} arrivals = {.settling = PTHREAD_MUTEX_INITIALIZER};

void gt_cl_arrivals_forget(void)
{
	arrivals = (struct arrivals){.settling = PTHREAD_MUTEX_INITIALIZER};
}

static int compare_id(const void *id, const void *arrival)
{
	uint64_t left = *(const uint64_t *)id, right = ((const struct arrival *)arrival)->id;

	return (left > right) - (left < right);
}

static struct arrival *find(uint64_t id)
{
	return arrivals.list.count ? bsearch(&id, arrivals.list.items, arrivals.list.count,
					     sizeof(struct arrival), compare_id)
				   : NULL;
}

uint64_t gt_cl_arrival_add(void)
{
	/* A program that relies on callbacks alone makes no call that settles. */
	if (++arrivals.added % SETTLE_EVERY == 0)
		gt_cl_arrivals_settle();
	gt_record_lock();
	struct arrival *arrival = gt_array_push(&arrivals.list);
	uint64_t id = arrival ? arrival->id = gt_record_new_id() : 0;

	gt_record_unlock();
	return id;
}

/* Tiles of one matrix lie within each other's spans and still share no byte. */
static bool are_side_by_side(const struct arrival *arrival, struct gt_place box, uint64_t width)
{
	uint64_t pitch = box.row_pitch;

	if (pitch != arrival->to.row_pitch || box.slice_pitch % pitch ||
	    arrival->to.slice_pitch % pitch)
		return false;
	uint64_t ahead = (box.address % pitch + pitch - arrival->to.address % pitch) % pitch;

	return ahead >= arrival->extent.width && ahead + width <= pitch;
}

static bool is_on_its_way_into(const struct arrival *arrival, struct gt_place box,
			       struct gt_extent extent)
{
	return !arrival->has_ended && arrival->extent.width && extent.width &&
	       arrival->to.address < box.address + gt_place_span(box, extent) &&
	       box.address < arrival->to.address + gt_place_span(arrival->to, arrival->extent) &&
	       !are_side_by_side(arrival, box, extent.width);
}

void gt_cl_arrival_place(uint64_t id, struct gt_place to, struct gt_extent extent)
{
	gt_record_lock();
	struct arrival *arrival = find(id);

	for (size_t i = 0; i < arrivals.list.count; i++)
		if (is_on_its_way_into(&arrivals.list.items[i], to, extent))
			arrivals.list.items[i].is_spoilt = true;
	if (arrival && to.address && extent.width) {
		arrival->to = to;
		arrival->extent = extent;
		gt_record_host_writer_begin(to.address, gt_place_span(to, extent));
	}
	gt_record_unlock();
}

void gt_cl_arrival_set_check(uint64_t id, uint64_t check)
{
	gt_record_lock();
	struct arrival *arrival = find(id);

	if (arrival)
		arrival->check = check;
	gt_record_unlock();
}

static void end(struct arrival *arrival, bool succeeded)
{
	if (!arrival || arrival->has_ended)
		return;
	arrival->has_ended = true;
	if (!arrival->extent.width)
		return;
	gt_record_host_writer_end(arrival->to.address, gt_place_span(arrival->to, arrival->extent));
	if (succeeded && !arrival->is_spoilt)
		gt_record_expect(arrival->check, arrival->extent, gt_cl_host_box(arrival->to));
}

static void on_arrival(cl_event event, cl_int status, void *id)
{
	const struct gt_record_driver *outer = gt_record_switch(&gt_cl_record_driver);

	(void)event;
	gt_record_lock();
	end(find((uint64_t)id), status == CL_COMPLETE);
	gt_record_unlock();
	gt_record_switch(outer);
}

void gt_cl_arrival_watch(uint64_t id, cl_event event)
{
	if (event && id)
		GT_CL(clSetEventCallback, event, CL_COMPLETE, on_arrival, (void *)id);
	gt_record_lock();
	struct arrival *arrival = find(id);

	if (arrival)
		arrival->event = event;
	if (!event)
		end(arrival, false);
	gt_record_unlock();
	/* Its callback had ended it, and another thread has cleared it away. */
	if (id && !arrival && event)
		GT_CL(clReleaseEvent, event);
}

static void remove_ended(void)
{
	size_t left = 0;

	for (size_t i = 0; i < arrivals.list.count; i++)
		if (!arrivals.list.items[i].has_ended || arrivals.list.items[i].event)
			arrivals.list.items[left++] = arrivals.list.items[i];
	arrivals.list.count = left;
}

void gt_cl_arrivals_settle(void)
{
	if (gt_cl_in_callback())
		return;
	pthread_mutex_lock(&arrivals.settling);
	gt_record_lock();
	for (size_t i = 0; i < arrivals.list.count; i++) {
		cl_event event = arrivals.list.items[i].event;

		if (!event || arrivals.list.items[i].in_callback)
			continue;
		gt_record_unlock();
		cl_int status = gt_cl_event_status(event);

		gt_record_lock();
		if (status > CL_COMPLETE)
			continue;
		end(&arrivals.list.items[i], status == CL_COMPLETE);
		arrivals.list.items[i].event = NULL;
		gt_record_unlock();
		GT_CL(clReleaseEvent, event);
		gt_record_lock();
	}
	remove_ended();
	gt_record_unlock();
	pthread_mutex_unlock(&arrivals.settling);
}

static bool any_on_its_way_into(struct gt_place box, struct gt_extent extent)
{
	bool found = false;

	gt_record_lock();
	for (size_t i = 0; i < arrivals.list.count && !found; i++)
		found = is_on_its_way_into(&arrivals.list.items[i], box, extent);
	gt_record_unlock();
	return found;
}

bool gt_cl_arrivals_await(struct gt_place box, struct gt_extent extent, bool patient)
{
	const struct timespec pause = gt_timespec(POLL_NS);
	int64_t limit = gt_now() + GT_CL_WAIT_LIMIT_NS;

	if (!any_on_its_way_into(box, extent))
		return true;
	if (patient && !gt_cl_in_callback()) {
		gt_cl_flush_queues();
		while (gt_now() < limit) {
			gt_cl_arrivals_settle();
			if (!any_on_its_way_into(box, extent))
				return true;
			nanosleep(&pause, NULL);
		}
	}
	gt_process_note(GT_NOTE_UNREPLAYABLE, "an upload takes its data from a read or a map that "
					      "the recorder could not wait for");
	return false;
}

void gt_cl_arrivals_abandon(const void *pointer, size_t size)
{
	gt_cl_arrivals_settle();
	gt_record_lock();
	for (size_t i = 0; i < arrivals.list.count; i++)
		if (arrivals.list.items[i].to.address - (uint64_t)pointer < size)
			arrivals.list.items[i].is_spoilt = true;
	gt_record_unlock();
}

void gt_cl_arrivals_mark_callback(cl_event event, cl_int status, bool running)
{
	gt_record_lock();
	for (size_t i = 0; status == CL_COMPLETE && i < arrivals.list.count; i++) {
		struct arrival *arrival = &arrivals.list.items[i];

		if (arrival->event != event)
			continue;
		/* Some drivers run the latest callback first. */
		end(arrival, true);
		arrival->in_callback = running;
	}
	gt_record_unlock();
}

cl_uint gt_cl_arrival_references(cl_event event)
{
	cl_uint count = 0;

	gt_record_lock();
	for (size_t i = 0; i < arrivals.list.count; i++)
		count += arrivals.list.items[i].event == event;
	gt_record_unlock();
	return count;
}
