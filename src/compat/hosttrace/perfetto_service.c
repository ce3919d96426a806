/* Requests travel over a socket as protobuf frames, and packets through memory that the service
 * shares. Only its first page is used, as one chunk: each is committed before the next is filled.
 */
#include "compat/hosttrace/perfetto_service.h"

#include "export/protobuf.h"
#include "import/io/protobuf.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* clang-format off */
enum { FRAME_ID = 2, FRAME_BIND = 3, FRAME_BOUND = 4, FRAME_INVOKE = 5, FRAME_REPLY = 6, FRAME_FIELDS = 8 };
enum { BIND_NAME = 1 };
enum { BOUND_SERVICE = 2, BOUND_METHOD = 3, METHOD_ID = 1, METHOD_NAME = 2 };
enum { INVOKE_SERVICE = 1, INVOKE_METHOD = 2, INVOKE_ARGUMENTS = 3 };
enum { REPLY_SUCCESS = 1, REPLY_CONTENT = 3 };
enum { HELLO_PAGE_SIZE = 1, HELLO_MEMORY_SIZE = 2, HELLO_NAME = 3 };
enum { REGISTER_SOURCE = 1, SOURCE_NAME = 1 };
enum { COMMAND_START = 1, COMMAND_STOP = 2, COMMAND_SETUP = 3, COMMAND_FLUSH = 5, COMMAND_FIELDS };
enum { START_INSTANCE = 1, START_CONFIG = 2, CONFIG_BUFFER = 2, STOP_INSTANCE = 1 };
enum { SETUP_PAGE_KB = 1, FLUSH_REQUEST = 2 };
enum { WRITER_ID = 1, WRITER_BUFFER = 2 };
enum { COMMIT_CHUNK = 1, COMMIT_FLUSH = 3, CHUNK_PAGE = 1, CHUNK_INDEX = 2, CHUNK_BUFFER = 3 };
/* clang-format on */

#define FRAME_LIMIT (128u << 10)
#define WANTED_PAGE_SIZE (32u << 10)
#define SMALLEST_PAGE_KB 4
#define LARGEST_PAGE_KB 64
#define TIMEOUT_S 3
#define WRITER 1

/* The head of a page that is one chunk, and that chunk's. */
struct page {
	uint32_t layout;
	uint32_t reserved;
	uint32_t chunk_id;
	uint16_t writer;
	uint16_t packets; /* Their count, and the two flags. */
	uint8_t payload[];
};

#define ONE_COMPLETE_CHUNK (1u << 28 | 3)
#define PACKET_LIMIT 1023
#define FIRST_CONTINUES (1u << 10)
#define LAST_CONTINUES (1u << 11)

struct gt_perfetto_service {
	const char *name;
	int socket;
	int memory;
	uint64_t last_request, commands_request;
	struct gt_buffer methods; /* The reply that lists them. */
	char frame[FRAME_LIMIT];
	bool is_started, is_stopped;
	uint64_t instance, target_buffer; /* Of the first session, which alone gets the packets. */
	uint64_t flush_request;		  /* The latest that has no answer yet, or 0. */
	struct page *page;
	size_t page_size, used;
	uint32_t chunk_id;
	uint16_t packets;
};

static int fail(const struct gt_perfetto_service *service, const char *what, struct gt_error *err)
{
	return gt_fail(err, "%s: %s", service->name, what);
}

/* Keeps the first descriptor. Alignment leaves room for a second in a message. */
static void take_descriptors(struct gt_perfetto_service *service, const struct cmsghdr *passed)
{
	for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= passed->cmsg_len; at += sizeof(int)) {
		int fd;

		memcpy(&fd, CMSG_DATA(passed) + at, sizeof(fd));
		if (service->memory < 0)
			service->memory = fd;
		else
			close(fd);
	}
}

/* With a time limit on the socket, even a stop and a resume interrupt a call. */
static bool send_bytes(struct gt_perfetto_service *service, const void *bytes, size_t size)
{
	for (ssize_t sent; size; size -= (size_t)sent, bytes = (const char *)bytes + sent)
		if ((sent = TEMP_FAILURE_RETRY(send(service->socket, bytes, size, MSG_NOSIGNAL))) <=
		    0)
			return false;
	return true;
}

static bool receive_bytes(struct gt_perfetto_service *service, void *bytes, size_t size)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];

	for (ssize_t got; size; size -= (size_t)got, bytes = (char *)bytes + got) {
		struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
					 .msg_iovlen = 1,
					 .msg_control = control,
					 .msg_controllen = sizeof(control)};

		if ((got = TEMP_FAILURE_RETRY(
			     recvmsg(service->socket, &message, MSG_CMSG_CLOEXEC))) <= 0)
			return false;
		const struct cmsghdr *passed = CMSG_FIRSTHDR(&message);

		if (passed && passed->cmsg_type == SCM_RIGHTS)
			take_descriptors(service, passed);
	}
	return true;
}

static struct gt_wire_field field_of(struct gt_text message, size_t number)
{
	struct gt_wire_field fields[FRAME_FIELDS];

	gt_wire_fields(message, fields, FRAME_FIELDS);
	return fields[number];
}

static void run_command(struct gt_perfetto_service *service, struct gt_text command)
{
	struct gt_wire_field fields[COMMAND_FIELDS];

	gt_wire_fields(command, fields, COMMAND_FIELDS);
	uint64_t page_kb = field_of(fields[COMMAND_SETUP].bytes, SETUP_PAGE_KB).value;

	if (page_kb >= SMALLEST_PAGE_KB && page_kb <= LARGEST_PAGE_KB && !service->page)
		service->page_size = page_kb * 1024;
	if (fields[COMMAND_START].number && !service->is_started) {
		struct gt_text config = field_of(fields[COMMAND_START].bytes, START_CONFIG).bytes;

		service->target_buffer = field_of(config, CONFIG_BUFFER).value;
		service->instance = field_of(fields[COMMAND_START].bytes, START_INSTANCE).value;
		service->is_started = true;
	}
	if (fields[COMMAND_STOP].number && service->is_started &&
	    field_of(fields[COMMAND_STOP].bytes, STOP_INSTANCE).value == service->instance)
		service->is_stopped = true;
	if (fields[COMMAND_FLUSH].number)
		service->flush_request = field_of(fields[COMMAND_FLUSH].bytes, FLUSH_REQUEST).value;
}

/* The frame lasts until the next. */
static bool receive_frame(struct gt_perfetto_service *service, struct gt_text *frame)
{
	uint32_t size;

	if (!receive_bytes(service, &size, sizeof(size)) || size > FRAME_LIMIT ||
	    !receive_bytes(service, service->frame, size))
		return false;
	*frame = (struct gt_text){service->frame, size};
	if (field_of(*frame, FRAME_ID).value == service->commands_request)
		run_command(service,
			    field_of(field_of(*frame, FRAME_REPLY).bytes, REPLY_CONTENT).bytes);
	return true;
}

static void put_bytes(struct gt_buffer *out, unsigned field, const void *bytes, size_t size)
{
	size_t content = gt_proto_open(out, field);

	gt_buffer_append(out, bytes, size);
	gt_proto_close(out, content);
}

/* Frees `request`. Without a place for the answer, it does not wait for one. */
static bool ask(struct gt_perfetto_service *service, unsigned field, struct gt_buffer *request,
		struct gt_text *answer)
{
	struct gt_buffer frame = {0};

	gt_proto_uint(&frame, FRAME_ID, ++service->last_request);
	put_bytes(&frame, field, request->data, request->size);
	uint32_t size = (uint32_t)frame.size;
	bool going = !frame.failed && !request->failed &&
		     send_bytes(service, &size, sizeof(size)) &&
		     send_bytes(service, frame.data, size);

	gt_buffer_finish(&frame);
	gt_buffer_finish(request);
	while (going && answer && (going = receive_frame(service, answer)) &&
	       field_of(*answer, FRAME_ID).value != service->last_request)
		;
	return going;
}

/* Frees `arguments`. */
static bool invoke(struct gt_perfetto_service *service, const char *method,
		   struct gt_buffer *arguments, bool waits)
{
	struct gt_text methods = {service->methods.data, service->methods.size}, answer;
	struct gt_buffer request = {0};

	gt_proto_uint(&request, INVOKE_SERVICE, field_of(methods, BOUND_SERVICE).value);
	for (struct gt_wire_field listed; gt_wire_field(&methods, &listed);) {
		struct gt_text name = field_of(listed.bytes, METHOD_NAME).bytes;

		if (listed.number == BOUND_METHOD && name.size == strlen(method) &&
		    memcmp(name.bytes, method, name.size) == 0)
			gt_proto_uint(&request, INVOKE_METHOD,
				      field_of(listed.bytes, METHOD_ID).value);
	}
	put_bytes(&request, INVOKE_ARGUMENTS, arguments->data, arguments->size);
	gt_buffer_finish(arguments);
	return ask(service, FRAME_INVOKE, &request, waits ? &answer : NULL) &&
	       (!waits || field_of(field_of(answer, FRAME_REPLY).bytes, REPLY_SUCCESS).value);
}

static void put_string(struct gt_buffer *out, unsigned field, const char *text)
{
	put_bytes(out, field, text, strlen(text));
}

static bool introduce(struct gt_perfetto_service *service)
{
	struct gt_buffer message = {0};
	struct gt_text answer;

	put_string(&message, BIND_NAME, "ProducerPort");
	if (!ask(service, FRAME_BIND, &message, &answer))
		return false;
	answer = field_of(answer, FRAME_BOUND).bytes;
	gt_buffer_append(&service->methods, answer.bytes, answer.size);
	gt_proto_uint(&message, HELLO_PAGE_SIZE, WANTED_PAGE_SIZE);
	gt_proto_uint(&message, HELLO_MEMORY_SIZE, WANTED_PAGE_SIZE);
	put_string(&message, HELLO_NAME, "gputape");
	if (!invoke(service, "InitializeConnection", &message, true) ||
	    !invoke(service, "GetAsyncCommand", &message, false))
		return false;
	service->commands_request = service->last_request;
	size_t source = gt_proto_open(&message, REGISTER_SOURCE);

	put_string(&message, SOURCE_NAME, "track_event");
	gt_proto_close(&message, source);
	return invoke(service, "RegisterDataSource", &message, true);
}

/* As for Perfetto's own programs, "@NAME" is an abstract socket. */
static int connect_socket(const char *name, struct gt_error *err)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct timeval timeout = {.tv_sec = TIMEOUT_S};
	const char *port = strrchr(name, ':');
	size_t length = strlen(name);
	bool is_abstract = *name == '@';

	if (!is_abstract && port && port[1] && !port[1 + strspn(port + 1, "0123456789")])
		return gt_fail(err, "%s: only a local socket will do; run 'traced_relay' here",
			       name);
	if (length >= sizeof(address.sun_path))
		return gt_fail(err, "PERFETTO_PRODUCER_SOCK_NAME is too long for a socket's name");
	memcpy(address.sun_path + is_abstract, name + is_abstract, length - is_abstract);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return gt_fail(err, "cannot make a socket: %s", strerror(errno));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (connect(fd, (struct sockaddr *)&address,
		    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) == 0)
		return fd;
	gt_error_set(err, "%s: %s; start 'traced' first", name, strerror(errno));
	close(fd);
	return -1;
}

static int join(struct gt_perfetto_service *service, struct gt_error *err)
{
	struct gt_buffer writer = {0};
	struct gt_text frame;
	struct stat memory;

	if (!introduce(service))
		return fail(service, "it does not answer as Perfetto's service does", err);
	while (!service->is_started)
		if (!receive_frame(service, &frame))
			return fail(service,
				    "no session is recording the data source \"track_event\"; keep "
				    "'perfetto' running until the program has ended",
				    err);
	bool fits = fstat(service->memory, &memory) == 0 && service->page_size &&
		    (size_t)memory.st_size >= service->page_size;
	void *page = fits ? mmap(NULL, service->page_size, PROT_READ | PROT_WRITE, MAP_SHARED,
				 service->memory, 0)
			  : MAP_FAILED;

	if (page == MAP_FAILED)
		return fail(service, "the service shared no memory", err);
	service->page = page;
	gt_proto_uint(&writer, WRITER_ID, WRITER);
	gt_proto_uint(&writer, WRITER_BUFFER, service->target_buffer);
	return invoke(service, "RegisterTraceWriter", &writer, true)
		       ? 0
		       : fail(service, "the service refused a writer", err);
}

struct gt_perfetto_service *gt_perfetto_service_join_over(int socket, const char *name,
							  struct gt_error *err)
{
	struct gt_perfetto_service *service = calloc(1, sizeof(*service));

	if (!service) {
		close(socket);
		gt_error_set(err, "out of memory");
		return NULL;
	}
	service->name = name;
	service->socket = socket;
	service->memory = -1;
	if (join(service, err) == 0)
		return service;
	gt_perfetto_service_leave(service);
	return NULL;
}

struct gt_perfetto_service *gt_perfetto_service_join(struct gt_error *err)
{
	const char *name = getenv("PERFETTO_PRODUCER_SOCK_NAME");

	if (!name || !*name)
		name = access("/run/perfetto/", X_OK) == 0 ? "/run/perfetto/traced-producer.sock"
							   : "/tmp/perfetto-producer";
	int socket = connect_socket(name, err);

	return socket < 0 ? NULL : gt_perfetto_service_join_over(socket, name, err);
}

/* A flush that is never answered holds the session up, and is then reported as lost data. */
static bool commit(struct gt_perfetto_service *service, struct gt_buffer *request)
{
	bool going = invoke(service, "CommitData", request, true) && !service->is_stopped;

	if (going && service->flush_request) {
		gt_proto_uint(request, COMMIT_FLUSH, service->flush_request);
		service->flush_request = 0;
		going = invoke(service, "CommitData", request, true);
	}
	return going;
}

int gt_perfetto_service_flush(struct gt_perfetto_service *service, struct gt_error *err)
{
	struct gt_buffer request = {0};

	service->page->chunk_id = service->chunk_id++;
	service->page->writer = WRITER;
	service->page->packets = service->packets;
	__atomic_store_n(&service->page->layout, ONE_COMPLETE_CHUNK, __ATOMIC_RELEASE);
	service->used = service->packets = 0;
	size_t chunk = gt_proto_open(&request, COMMIT_CHUNK);

	gt_proto_uint(&request, CHUNK_PAGE, 0);
	gt_proto_uint(&request, CHUNK_INDEX, 0);
	gt_proto_uint(&request, CHUNK_BUFFER, service->target_buffer);
	gt_proto_close(&request, chunk);
	if (!commit(service, &request))
		return fail(service, "the session ended before it had all the events", err);
	return 0;
}

int gt_perfetto_service_write(struct gt_perfetto_service *service, struct gt_text packet,
			      struct gt_error *err)
{
	size_t capacity = service->page_size - sizeof(struct page) - GT_VARINT_LONGEST;

	if ((service->used >= capacity || (service->packets & PACKET_LIMIT) == PACKET_LIMIT) &&
	    gt_perfetto_service_flush(service, err) < 0)
		return -1;
	for (;;) {
		size_t piece = GT_MIN(packet.size, capacity - service->used);
		uint8_t *payload = service->page->payload;
		uint8_t *end =
			mempcpy(gt_varint_put(payload + service->used, piece), packet.bytes, piece);

		service->used = (size_t)(end - payload);
		service->packets++;
		packet = (struct gt_text){packet.bytes + piece, packet.size - piece};
		if (!packet.size)
			return 0;
		service->packets |= LAST_CONTINUES;
		if (gt_perfetto_service_flush(service, err) < 0)
			return -1;
		service->packets = FIRST_CONTINUES;
	}
}

void gt_perfetto_service_leave(struct gt_perfetto_service *service)
{
	if (!service)
		return;
	if (service->page)
		munmap(service->page, service->page_size);
	if (service->memory >= 0)
		close(service->memory);
	close(service->socket);
	gt_buffer_finish(&service->methods);
	free(service);
}
