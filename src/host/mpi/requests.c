/* A send is remembered by its request's handle, from MPI_Send_init and its kin to MPI_Request_free.
 * Any thread may start any request, so one lock guards them. It is never held in the library. */
#include "host/mpi/requests.h"

#include "base/map.h"
#include "host/mpi/communicators.h"
#include "host/mpi/library.h"
#include "runtime/call.h"
#include "runtime/process.h"
#include "stream/event.h"

#include <pthread.h>
#include <stdlib.h>

#define FEW_REQUESTS 64

struct send {
	int64_t facts[GT_MPI_TAG + 1];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gt_map sends;
static atomic_bool has_sends; /* Lets a program without persistent sends skip the lock. */

/* With the lock. */
static struct send *take(uint64_t request)
{
	struct send *send = (void *)gt_map_get(&sends, request, 0);

	gt_map_remove(&sends, request, 0);
	return send;
}

/* With the lock. */
static void put(uint64_t request, struct send *send)
{
	free(take(request));
	if (send && !gt_map_set(&sends, request, 0, (uint64_t)send))
		free(send);
}

int gt_mpi_on_send_init(struct gt_mpi_call *call)
{
	int status = gt_mpi_on_send(call);
	struct send *send = status ? NULL : malloc(sizeof(*send));

	if (!send)
		return status;
	memcpy(send->facts, call->facts, sizeof(send->facts));
	has_sends = true;
	pthread_mutex_lock(&lock);
	put(gt_mpi_handle_at(call->words[call->description->parameter_count]), send);
	pthread_mutex_unlock(&lock);
	return 0;
}

int gt_mpi_on_request_free(struct gt_mpi_call *call)
{
	if (has_sends && call->words[1]) {
		pthread_mutex_lock(&lock);
		put(gt_mpi_handle_at(call->words[1]), NULL);
		pthread_mutex_unlock(&lock);
	}
	return gt_mpi_proceed(call);
}

/* NULL for a request that is no send. Open MPI replaces one that it is still working on. */
static const struct send *started(uint64_t before, uint64_t after)
{
	if (!has_sends)
		return NULL;
	pthread_mutex_lock(&lock);
	if (before != after)
		put(after, take(before));
	const struct send *send = (void *)gt_map_get(&sends, after, 0);

	pthread_mutex_unlock(&lock);
	return send;
}

int gt_mpi_on_start(struct gt_mpi_call *call)
{
	static const struct send nothing = {{GT_MPI_NONE, 0, GT_MPI_NONE, GT_MPI_NONE}};
	uint64_t place = call->words[1], request = place ? gt_mpi_handle_at(place) : 0;
	int status = gt_mpi_proceed(call);

	if (status)
		return status;
	const struct send *send = started(request, gt_mpi_handle_at(place));

	memcpy(call->facts, send ? send : &nothing, sizeof(*send));
	return 0;
}

/* One call has room for one message, so each gets a record of no duration inside the call. */
static void write_send(const struct gt_mpi_call *call, const struct send *send)
{
	static const struct gt_field fields[] = {
		{"communicator", GT_ROLE_ARGUMENT, GT_FIELD_INT, GT_MPI_COMMUNICATORS},
		{"bytes", GT_ROLE_ARGUMENT, GT_FIELD_INT, GT_MPI_NUMBERS},
		{"peer", GT_ROLE_ARGUMENT, GT_FIELD_INT, GT_MPI_NUMBERS},
		{"tag", GT_ROLE_ARGUMENT, GT_FIELD_INT, GT_MPI_NUMBERS}};
	static struct gt_lazy_layout lazy = {.layout = {.name = "MPI_Startall_send",
							.category = "mpi",
							.kind = GT_EVENT_CALL,
							.field_count = GT_COUNT_OF(fields),
							.fields = fields}};
	const struct gt_call *traced = gt_call_current();

	if (traced && traced->args == (const uint64_t *)call->facts && !traced->switched_off &&
	    !gt_site_of(traced->function)->filtered_out)
		gt_channel_write(&traced->thread->calls, gt_head_of(&lazy), traced->start,
				 traced->start, (const uint64_t *)send->facts, NULL, 0);
}

int gt_mpi_on_start_all(struct gt_mpi_call *call)
{
	uint64_t array = call->words[2], few[FEW_REQUESTS];
	size_t count = has_sends && array ? (size_t)GT_MAX((int)call->words[1], 0) : 0;
	uint64_t *before = count <= FEW_REQUESTS ? few : calloc(count, sizeof(*before));

	for (size_t i = 0; before && i < count; i++)
		before[i] = gt_mpi_handle_at(array + i * gt_mpi.handle_size);
	int status = gt_mpi_proceed(call);

	for (size_t i = 0; before && !status && i < count; i++) {
		const struct send *send =
			started(before[i], gt_mpi_handle_at(array + i * gt_mpi.handle_size));

		if (send)
			write_send(call, send);
	}
	if (before != few)
		free(before);
	return status;
}

void gt_mpi_requests_forget(void)
{
	pthread_mutex_init(&lock, NULL);
	sends = (struct gt_map){0};
}
