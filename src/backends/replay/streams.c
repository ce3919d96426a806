#include "backends/replay/streams.h"

#include <inttypes.h>
#include <stdlib.h>

/* With `all` and `err` in scope. */
#define CALL(function, ...)                                                                        \
	all->driver.check(all->driver.function.call(__VA_ARGS__), all->driver.function.name, err)

int gt_replay_start_device(struct gt_replay_streams *all, struct gt_replay_device *device,
			   struct gt_error *err)
{
	device->is_used = true;
	if (!all->first_device)
		all->first_device = device;
	GT_TRY(all->driver.set_device(device, err));
	GT_TRY(CALL(create_stream, &device->own_stream, GT_DRIVER_NON_BLOCKING, 0));
	GT_TRY(CALL(create_event, &device->began, 0));
	return CALL(create_event, &device->ended, 0);
}

int gt_replay_use_device(struct gt_replay_streams *all, uint64_t number,
			 struct gt_replay_device **device, struct gt_error *err)
{
	*device = &all->devices[number % GT_REPLAY_DEVICE_LIMIT];
	if (number >= GT_REPLAY_DEVICE_LIMIT || !(*device)->is_used)
		return gt_fail(err, "the tape uses device %" PRIu64 " without describing it",
			       number);
	return all->driver.set_device(*device, err);
}

int gt_replay_use_stream(struct gt_replay_streams *all, uint64_t id, uint64_t address,
			 struct gt_replay_stream *stream, struct gt_error *err)
{
	const struct gt_replay_stream *known = (const void *)gt_map_get(&all->streams, id, 0);
	struct gt_replay_device *device =
		known ? known->device : all->driver.device_at(all, address);

	if (!device)
		device = all->first_device;
	*stream = (struct gt_replay_stream){known ? known->handle : device->own_stream, device};
	return all->driver.set_device(device, err);
}

static void destroy_stream(struct gt_replay_streams *all, uint64_t id)
{
	struct gt_replay_stream *stream = (void *)gt_map_get(&all->streams, id, 0);

	if (stream && stream->handle != all->driver.default_stream)
		all->driver.destroy_stream.call(stream->handle);
	free(stream);
	gt_map_remove(&all->streams, id, 0);
}

static int define_stream(struct gt_replay_streams *all, const struct gt_op *op,
			 struct gt_error *err)
{
	struct gt_replay_stream made = {.handle = all->driver.default_stream};

	destroy_stream(all, op->stream.id);
	GT_TRY(gt_replay_use_device(all, op->stream.device, &made.device, err));
	if (!(op->stream.flags & GT_STREAM_DEFAULT))
		GT_TRY(CALL(create_stream, &made.handle,
			    op->stream.flags & GT_STREAM_BLOCKING ? 0 : GT_DRIVER_NON_BLOCKING,
			    (int)op->stream.priority));
	struct gt_replay_stream *stream = malloc(sizeof(*stream));

	if (!stream || !gt_map_set(&all->streams, op->stream.id, 0, (uint64_t)stream)) {
		free(stream);
		return gt_fail_memory(err);
	}
	*stream = made;
	return 0;
}

/* An event can be recorded only on the device that made it. One that was made for a wait, before
 * anything had recorded it, may be on another. */
int gt_replay_event(struct gt_replay_streams *all, uint64_t id,
		    const struct gt_replay_device *device, bool to_record, void **event,
		    struct gt_error *err)
{
	uint64_t ordinal = (uint64_t)device->ordinal;
	int status = 0;

	pthread_mutex_lock(&all->lock);
	*event = (void *)gt_map_get(&all->events, id, 0);
	if (!*event || (to_record && gt_map_get(&all->event_devices, id, 0) != ordinal)) {
		status = CALL(create_event, event, GT_DRIVER_DISABLE_TIMING);
		if (!status && !(gt_map_set(&all->events, id, 0, (uint64_t)*event) &&
				 gt_map_set(&all->event_devices, id, 0, ordinal)))
			status = gt_fail_memory(err);
	}
	pthread_mutex_unlock(&all->lock);
	return status;
}

static void destroy_event(struct gt_replay_streams *all, uint64_t id)
{
	void *event = (void *)gt_map_get(&all->events, id, 0);

	if (event)
		all->driver.destroy_event.call(event);
	gt_map_remove(&all->events, id, 0);
	gt_map_remove(&all->event_devices, id, 0);
}

static int sync_device(struct gt_replay_streams *all, uint64_t number, struct gt_error *err)
{
	struct gt_replay_device *device;

	GT_TRY(gt_replay_use_device(all, number, &device, err));
	return all->driver.check(all->driver.sync_device.call(), all->driver.sync_device.name, err);
}

int gt_replay_synchronize(void *state, struct gt_error *err)
{
	struct gt_replay_streams *all = state;

	for (size_t i = 0; i < all->needs->device_count; i++)
		GT_TRY(sync_device(all, all->needs->devices[i].device.number, err));
	all->freeing_stream = 0;
	return 0;
}

void gt_replay_after_free(struct gt_replay_streams *all, uint64_t stream)
{
	if (all->freeing_stream != stream)
		all->freeing_stream = all->freeing_stream ? UINT64_MAX : stream;
}

int gt_replay_before_allocation(struct gt_replay_streams *all, uint64_t stream,
				struct gt_error *err)
{
	return all->freeing_stream && all->freeing_stream != stream
		       ? gt_replay_synchronize(all, err)
		       : 0;
}

static int wait_on_host(struct gt_replay_streams *all, const struct gt_op *op, struct gt_error *err)
{
	bool is_stream = op->sync.kind == GT_OBJECT_STREAM;
	struct gt_replay_stream stream;
	void *event;

	if (op->sync.kind == GT_OBJECT_DEVICE)
		return sync_device(all, op->sync.id, err);
	GT_TRY(gt_replay_use_stream(all, is_stream ? op->sync.id : GT_STREAM_HOST, 0, &stream,
				    err));
	if (is_stream)
		return CALL(sync_stream, stream.handle);
	GT_TRY(gt_replay_event(all, op->sync.id, stream.device, false, &event, err));
	return CALL(sync_event, event);
}

static int queue_work(struct gt_replay_streams *all, const struct gt_op *op, struct gt_error *err)
{
	bool records = op->code == GT_OP_RECORD_EVENT;
	struct gt_replay_stream stream;
	void *event;

	GT_TRY(gt_replay_use_stream(all, op->launch.stream, 0, &stream, err));
	if (!records && op->code != GT_OP_WAIT_EVENT)
		return all->driver.submit(all, op, stream, false, err);
	GT_TRY(gt_replay_event(all, op->record_event.event, stream.device, records, &event, err));
	return records ? CALL(record_event, event, stream.handle)
		       : CALL(wait_event, stream.handle, event, 0);
}

int gt_replay_run_on_streams(void *state, const struct gt_op *op, struct gt_error *err)
{
	switch (op->code) {
	case GT_OP_STREAM:
		return define_stream(state, op, err);
	case GT_OP_DESTROY:
		if (op->destroy.kind == GT_OBJECT_STREAM)
			destroy_stream(state, op->destroy.id);
		if (op->destroy.kind == GT_OBJECT_EVENT)
			destroy_event(state, op->destroy.id);
		return 0;
	case GT_OP_LAUNCH:
	case GT_OP_GRAPH_LAUNCH:
	case GT_OP_RECORD_EVENT:
	case GT_OP_WAIT_EVENT:
	case GT_OP_WAIT_VALUE:
		return queue_work(state, op, err);
	case GT_OP_SYNC:
		return wait_on_host(state, op, err);
	default:
		return gt_fail(err, "this back end cannot run a %s", gt_op_name(op->code));
	}
}

int gt_replay_run_timed(void *state, const struct gt_op *op, int64_t *ns, struct gt_error *err)
{
	struct gt_replay_streams *all = state;
	struct gt_replay_stream stream;
	float milliseconds = 0;

	GT_TRY(gt_replay_use_stream(all, op->launch.stream, 0, &stream, err));
	GT_TRY(all->driver.submit(all, op, stream, true, err));
	GT_TRY(CALL(sync_event, stream.device->ended));
	GT_TRY(CALL(elapsed_time, &milliseconds, stream.device->began, stream.device->ended));
	*ns = (int64_t)(milliseconds * 1e6);
	return 0;
}

void gt_replay_streams_finish(struct gt_replay_streams *all)
{
	for (struct gt_map_entry *entry; (entry = gt_map_next(&all->streams, NULL));)
		destroy_stream(all, entry->key[0]);
	gt_map_finish(&all->streams);
	gt_map_finish(&all->events);
	gt_map_finish(&all->event_devices);
}
