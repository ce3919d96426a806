/* Queues of packets, each consumed by its own thread. */
#include "simulated.h"

#include <hsa/amd_hsa_queue.h>
#include <stdlib.h>

union packet {
	uint16_t header;
	hsa_kernel_dispatch_packet_t dispatch;
	hsa_barrier_and_packet_t barrier;
	hsa_amd_barrier_value_packet_t barrier_value;
};

static void run_packet(const union packet *packet)
{
	uint64_t start = sim_clock();

	switch (packet->header & 0xff) {
	case HSA_PACKET_TYPE_KERNEL_DISPATCH:
		sim_delay();
		sim_twin_run(&packet->dispatch);
		break;
	case HSA_PACKET_TYPE_BARRIER_AND:
		for (int i = 0; i < 5; i++)
			sim_signal_await(packet->barrier.dep_signal[i], HSA_SIGNAL_CONDITION_EQ, 0,
					 -1);
		break;
	case HSA_PACKET_TYPE_VENDOR_SPECIFIC:
		sim_signal_await(packet->barrier_value.signal, packet->barrier_value.cond,
				 packet->barrier_value.value, packet->barrier_value.mask);
		break;
	default:
		sim_abort("a packet has the header %#x", packet->header);
	}
	sim_signal_complete(packet->dispatch.completion_signal, start);
}

static void *consume(void *argument)
{
	amd_queue_t *queue = argument;
	union packet *ring = queue->hsa_queue.base_address;

	for (uint64_t index = 0;; index++) {
		union packet *slot = &ring[index % queue->hsa_queue.size];

		/* Producers may ring the doorbell out of order, so the header decides. */
		for (int64_t rung = -1; (__atomic_load_n(&slot->header, __ATOMIC_ACQUIRE) & 0xff) ==
					HSA_PACKET_TYPE_INVALID;) {
			sim_signal_await(queue->hsa_queue.doorbell_signal, HSA_SIGNAL_CONDITION_NE,
					 rung, -1);
			rung = sim_signal(queue->hsa_queue.doorbell_signal)->value;
		}
		run_packet(slot);
		slot->header = HSA_PACKET_TYPE_INVALID;
		__atomic_store_n(&queue->read_dispatch_id, index + 1, __ATOMIC_RELEASE);
	}
	return NULL;
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
			      void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
			      uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **result)
{
	static _Atomic uint64_t count;
	amd_queue_t *queue = aligned_alloc(AMD_QUEUE_ALIGN_BYTES, sizeof(*queue));
	union packet *ring = aligned_alloc(sizeof(*ring), size * sizeof(*ring));

	for (uint32_t i = 0; i < size; i++)
		ring[i] = (union packet){.header = HSA_PACKET_TYPE_INVALID};
	*queue = (amd_queue_t){.hsa_queue = {.type = type,
					     .features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH,
					     .base_address = ring,
					     .size = size,
					     .id = count++}};
	queue->max_cu_id = agent.handle;
	hsa_signal_create(-1, 0, NULL, &queue->hsa_queue.doorbell_signal);
	sim_spawn(consume, queue);
	return SIM_ANSWER(result, void *, queue);
}

/* The same under a name that no tool knows, as the newest HSA has one. */
SIM_ALIAS(sim_queue_create, hsa_queue_create);

/* The oldest headers lack it. A member that nothing else uses holds the agent. */
hsa_status_t hsa_amd_queue_get_info(hsa_queue_t *queue, unsigned attribute, void *value)
{
	if (attribute)
		sim_abort("unknown queue attribute %#x", attribute);
	return SIM_ANSWER(value, uint64_t, ((amd_queue_t *)queue)->max_cu_id);
}

/* Its thread stays, idle. */
SIM_ACCEPT(hsa_queue_destroy, hsa_queue_t *queue)
SIM_ACCEPT(hsa_amd_queue_set_priority, hsa_queue_t *queue, hsa_amd_queue_priority_t priority)
SIM_ACCEPT(hsa_amd_queue_cu_set_mask, const hsa_queue_t *queue, uint32_t count,
	   const uint32_t *mask)

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t *queue)
{
	return __atomic_load_n(&((amd_queue_t *)queue)->read_dispatch_id, __ATOMIC_SEQ_CST);
}

SIM_ALIAS(hsa_queue_load_read_index_scacquire, hsa_queue_load_read_index_relaxed);

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t *queue)
{
	return __atomic_load_n(&((amd_queue_t *)queue)->write_dispatch_id, __ATOMIC_SEQ_CST);
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t value)
{
	return __atomic_fetch_add(&((amd_queue_t *)queue)->write_dispatch_id, value,
				  __ATOMIC_SEQ_CST);
}
