#include "compat/hosttrace/perfetto_relay.h"

#include "base/clock.h"
#include "compat/hosttrace/perfetto_service.h"
#include "export/protobuf.h"
#include "import/io/protobuf.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum change {
	KEEP,
	DROP,
	TO_BOOT_CLOCK,
	MAKE_UNIQUE, /* An id that other processes' files use too. */
	DESCEND,
};

/* What happens to each field of a message; a list ends with the number 0. */
struct rule {
	uint32_t number;
	enum change change;
	const struct rule *inner;
};

/* clang-format off */
enum { PACKET_CLOCK = 58, BOOT_CLOCK = 6 };
static const struct rule of_legacy_event[] = {{6, MAKE_UNIQUE, NULL}, {0}}; /* id */
static const struct rule of_event[] = {
	{6, DESCEND, of_legacy_event},
	{11, MAKE_UNIQUE, NULL}, /* track_uuid */
	{47, MAKE_UNIQUE, NULL}, /* flow_ids */
	{48, MAKE_UNIQUE, NULL}, /* terminating_flow_ids */
	{0}};
static const struct rule of_track[] = {
	{1, MAKE_UNIQUE, NULL}, /* uuid */
	{5, MAKE_UNIQUE, NULL}, /* parent_uuid */
	{0}};
static const struct rule of_packet[] = {
	{8, TO_BOOT_CLOCK, NULL}, /* timestamp */
	{10, DROP, NULL}, /* trusted_packet_sequence_id */
	{11, DESCEND, of_event},
	{60, DESCEND, of_track},
	{0}};
/* clang-format on */

struct packet_relay {
	uint64_t id_offset;
	uint64_t time_offset;
	struct gt_buffer packet;
};

/* NOLINTNEXTLINE(misc-no-recursion): the rules are three deep. */
static void rewrite(struct packet_relay *relay, struct gt_text message, const struct rule *rules)
{
	struct gt_buffer *out = &relay->packet;
	const char *begin = message.bytes;

	for (struct gt_wire_field field; gt_wire_field(&message, &field); begin = message.bytes) {
		const struct rule *rule = rules;

		while (rule->number && rule->number != field.number)
			rule++;
		field.value += rule->change == MAKE_UNIQUE ? relay->id_offset : relay->time_offset;
		if (rule->change == KEEP) {
			gt_buffer_append(out, begin, (size_t)(message.bytes - begin));
		} else if (rule->change == DESCEND) {
			size_t content = gt_proto_open(out, field.number);

			rewrite(relay, field.bytes, rule->inner);
			gt_proto_close(out, content);
		} else if (rule->change == TO_BOOT_CLOCK) {
			/* A time that names no clock is read on the session's, which may differ. */
			gt_proto_uint(out, field.number, field.value);
			gt_proto_uint(out, PACKET_CLOCK, BOOT_CLOCK);
		} else if (rule->change != DROP && field.type == GT_WIRE_FIXED64) {
			gt_proto_fixed(out, field.number, &field.value);
		} else if (rule->change != DROP) {
			gt_proto_uint(out, field.number, field.value);
		}
	}
}

/* Nothing, unless the machine has been suspended. */
static int64_t boot_clock_lead(void)
{
	int64_t boot = gt_clock_read(CLOCK_BOOTTIME);

	return GT_MAX(boot - gt_clock_monotonic(), 0);
}

static int send_packets(struct gt_text trace, long pid, struct gt_error *err)
{
	struct gt_perfetto_service *service = gt_perfetto_service_join(err);
	struct packet_relay relay = {(uint64_t)pid << 40, (uint64_t)boot_clock_lead(), {0}};
	int status = service ? 0 : -1;

	for (struct gt_wire_field packet; status == 0 && gt_wire_field(&trace, &packet);) {
		relay.packet.size = 0;
		rewrite(&relay, packet.bytes, of_packet);
		status = relay.packet.failed
				 ? gt_fail_memory(err)
				 : gt_perfetto_service_write(
					   service,
					   (struct gt_text){gt_buffer_string(&relay.packet),
							    relay.packet.size},
					   err);
	}
	if (status == 0)
		status = gt_perfetto_service_flush(service, err);
	gt_buffer_finish(&relay.packet);
	gt_perfetto_service_leave(service);
	return status;
}

int gt_perfetto_relay(const char *path, long pid, struct gt_error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat file;
	void *bytes = fd < 0 || fstat(fd, &file) < 0
			      ? MAP_FAILED
			      : mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	int status = bytes == MAP_FAILED
			     ? gt_fail(err, "%s: cannot read: %s", path, strerror(errno))
			     : 0;

	if (fd >= 0)
		close(fd);
	if (status < 0)
		return -1;
	/* Each packet begins with the same tag; a compressed file does not. */
	if (*(const char *)bytes == (1 << 3 | GT_WIRE_BYTES))
		status = send_packets((struct gt_text){bytes, (size_t)file.st_size}, pid, err);
	else
		status =
			gt_fail(err, "%s: is compressed; give it a name without .gz or .zst", path);
	munmap(bytes, (size_t)file.st_size);
	return status;
}
