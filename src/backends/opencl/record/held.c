/* A program may fill an upload's memory, or queue other work, at any time before it sets the user
 * event that a command waits for. So such a command is recorded only then. */
#include "backends/opencl/record/command.h"
#include "backends/opencl/record/hooks.h"
#include "runtime/process.h"

#include <stdlib.h>

struct held {
	struct held *next;
	uint64_t gate;
	struct gt_cl_command command;
	uint64_t words[]; /* Its streams, gates and tail. */
};

static struct gates {
	struct gt_map events; /* By closed gate; 0 where it has none. */
	struct gt_map by_event;
	struct held *first, *last;
} gates;

void gt_cl_held_forget(void)
{
	gates = (struct gates){0};
}

bool gt_cl_any_held(void)
{
	return gates.first;
}

static bool is_closed(uint64_t gate)
{
	return gt_map_find(&gates.events, gate, 0);
}

static uint64_t add_gate(cl_event event)
{
	uint64_t gate = gt_record_new_id();

	if (!gt_map_set(&gates.events, gate, 0, (uint64_t)event) ||
	    (event && !gt_map_set(&gates.by_event, (uint64_t)event, 0, gate)))
		gt_cl_say_out_of_memory();
	return gate;
}

static void open_gate(uint64_t gate)
{
	uint64_t event = gt_map_get(&gates.events, gate, 0);

	if (gt_map_get(&gates.by_event, event, 0) == gate)
		gt_map_remove(&gates.by_event, event, 0);
	gt_map_remove(&gates.events, gate, 0);
}

void gt_cl_handle_reused(cl_event event)
{
	gt_map_remove(&gates.by_event, (uint64_t)event, 0);
}

static void wait_at(struct gt_cl_command *command, uint64_t gate)
{
	if (!is_closed(gate))
		return;
	uint64_t *room = gt_array_push(&command->gates);

	if (room)
		*room = gate;
	else
		gt_cl_say_out_of_memory();
}

void gt_cl_find_gates(struct gt_cl_command *command, const struct gt_cl_queue *queue,
		      const struct gt_cl_events *events)
{
	if (!gates.events.count)
		return;
	wait_at(command, queue->gate);
	for (cl_uint i = 0; events->wait_list && i < events->wait_count; i++)
		wait_at(command, gt_map_get(&gates.by_event, (uint64_t)events->wait_list[i], 0));
	if (command->waits_for_all && !queue->in_order)
		for (const struct held *held = gates.first; held; held = held->next)
			if (held->command.stream == command->stream)
				wait_at(command, held->gate);
	command->is_barrier |= queue->in_order;
}

static bool is_ready(const struct gt_cl_command *command)
{
	for (size_t i = 0; i < command->gates.count; i++)
		if (is_closed(command->gates.items[i]))
			return false;
	return true;
}

/* A command waits only for earlier ones, so one pass finds all that are ready. */
static void write_ready(void)
{
	gates.last = NULL;
	for (struct held **link = &gates.first, *held; (held = *link);) {
		if (!is_ready(&held->command)) {
			gates.last = held;
			link = &held->next;
			continue;
		}
		gt_cl_command_write_late(&held->command);
		open_gate(held->gate);
		*link = held->next;
		free(held);
	}
	gt_cl_objects_linger(gates.first);
}

static void *put(char **room, const void *bytes, size_t size)
{
	*room += size;
	return size ? memcpy(*room - size, bytes, size) : NULL;
}

void gt_cl_hold(const struct gt_cl_command *command, cl_event event)
{
	size_t streams_size = command->awaited_streams.count * sizeof(uint64_t);
	size_t gates_size = command->gates.count * sizeof(uint64_t);
	struct held *held = malloc(sizeof(*held) + streams_size + gates_size + command->tail.size);
	struct gt_cl_queue *queue = gt_cl_queue_of_stream(command->stream);

	if (!held) {
		gt_cl_say_out_of_memory();
		return;
	}
	char *room = (char *)held->words;

	*held = (struct held){NULL, add_gate(event), *command};
	held->command.awaited_streams.items =
		put(&room, command->awaited_streams.items, streams_size);
	held->command.gates.items = put(&room, command->gates.items, gates_size);
	held->command.tail.bytes = put(&room, command->tail.bytes, command->tail.size);
	*(gates.first ? &gates.last->next : &gates.first) = held;
	gates.last = held;
	if (queue && command->is_barrier)
		queue->gate = held->gate;
	gt_cl_objects_linger(true);
	/* Another thread may have set the event during the call. */
	if (is_ready(command))
		write_ready();
}

void gt_cl_record_user_event(struct gt_call *call)
{
	if (!gt_call_proceed(call))
		return;
	gt_record_lock();
	add_gate((cl_event)call->result);
	gt_record_unlock();
}

void gt_cl_record_set_user_event(struct gt_call *call)
{
	struct clSetUserEventStatus_args *args = GT_ARGS(clSetUserEventStatus, call);

	gt_cl_arrivals_settle();
	gt_record_work_begin();
	gt_record_lock();
	uint64_t gate = gt_map_get(&gates.by_event, (uint64_t)args->event, 0);

	if (gate && args->execution_status < 0 && gates.first)
		gt_process_note(GT_NOTE_UNREPLAYABLE,
				"the program cancels commands through a user event");
	if (gate && args->execution_status <= CL_COMPLETE) {
		open_gate(gate);
		write_ready();
	}
	gt_record_unlock();
	gt_record_work_end(true);
	gt_call_proceed(call);
}
