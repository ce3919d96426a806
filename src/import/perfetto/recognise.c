/* Tells Perfetto's files from other protobufs. There is no magic number, and a list of messages in
 * field 1 is also a TensorFlow graph, a pprof profile or a tokenizer; even text that begins with a
 * blank line begins like one. So the packets in the head must have the shape of TracePacket. */
#include "import/perfetto/perfetto.h"

/* clang-format off */
enum { FTRACE = 1, PROCESS_TREE = 2, UID = 3, TIMESTAMP = 8, SEQUENCE = 10, SEQUENCE_FLAGS = 13,
       SNAPSHOT = 6, SYNC_MARKER = 36, DEFLATED = 50, ZSTD = 133,
       LAST_KNOWN_NUMBER = 98 };
/* clang-format on */

#define ENOUGH_PACKETS 16

enum packet_match {
	FOREIGN,
	POSSIBLE,
	EVIDENT
};

static bool holds_number(uint32_t field)
{
	static const uint8_t numbers[] = {UID, TIMESTAMP, SEQUENCE, SEQUENCE_FLAGS, 41, 42, 58,
					  79,  87,	  98};

	return field <= LAST_KNOWN_NUMBER && memchr(numbers, (int)field, sizeof(numbers));
}

/* Takes a field, of which the head may hold only the beginning unless the message is `whole`.
 * Then `value` is more than the size of its bytes. */
static bool take(struct gt_text *rest, bool whole, struct gt_wire_field *field)
{
	struct gt_text in = *rest;

	if (!gt_wire_header(&in, field))
		return false;
	if (field->type == GT_WIRE_BYTES) {
		if (whole && field->value > in.size)
			return false;
		field->bytes = (struct gt_text){in.bytes, GT_MIN(field->value, in.size)};
	}
	*rest = gt_span_after(in, field->bytes.size);
	return true;
}

static bool is_whole(const struct gt_wire_field *field)
{
	return field->value == field->bytes.size;
}

static bool is_spent(struct gt_text rest, bool whole)
{
	return rest.size <= (whole ? 0 : GT_VARINT_LONGEST);
}

static enum packet_match check_payload(const struct gt_wire_field *payload)
{
	struct gt_text rest = payload->bytes;
	bool has_cpu = false;
	bool has_message = false;

	if (payload->number == DEFLATED || payload->number == ZSTD ||
	    payload->number == SYNC_MARKER)
		return EVIDENT;
	for (struct gt_wire_field field; take(&rest, is_whole(payload), &field);) {
		/* A bundle's first field is its CPU. A tree's and a snapshot's is a list. */
		bool wants_number = payload->number == FTRACE;

		if (field.number == 1 && (field.type == GT_WIRE_VARINT) != wants_number &&
		    (wants_number || payload->number == PROCESS_TREE ||
		     payload->number == SNAPSHOT))
			return FOREIGN;
		has_cpu |= field.number == 1 && wants_number;
		has_message |= field.type == GT_WIRE_BYTES && gt_wire_fields(field.bytes, NULL, 0);
	}
	if (!is_spent(rest, is_whole(payload)))
		return FOREIGN;

	/* Few other protobufs number a field as high as a track's. */
	bool telling = payload->number == FTRACE
			       ? has_cpu
			       : payload->number == PROCESS_TREE || payload->number == SNAPSHOT;

	return (telling && has_message) || payload->number > 32 ? EVIDENT : POSSIBLE;
}

static enum packet_match check_packet(const struct gt_wire_field *packet)
{
	struct gt_text rest = packet->bytes;
	enum packet_match verdict = POSSIBLE;
	unsigned low_payloads = 0; /* They exclude each other, where other protobufs have many. */
	bool has_payload = false;
	bool has_stamp = false;

	for (struct gt_wire_field field; take(&rest, is_whole(packet), &field);) {
		if (field.type == GT_WIRE_VARINT &&
		    (holds_number(field.number) || field.number > LAST_KNOWN_NUMBER)) {
			has_stamp |= field.number == TIMESTAMP || field.number == SEQUENCE;
			/* A trace with no events only starts its sequence. */
			has_payload |= field.number == SEQUENCE_FLAGS;
			continue;
		}
		if (field.type != GT_WIRE_BYTES || holds_number(field.number) ||
		    (field.number < SEQUENCE && low_payloads++))
			return FOREIGN;

		enum packet_match payload = check_payload(&field);

		if (payload == FOREIGN)
			return FOREIGN;
		verdict = GT_MAX(verdict, payload);
		has_payload = true;
	}
	if (!is_spent(rest, is_whole(packet)))
		return FOREIGN;
	return has_stamp && has_payload ? EVIDENT : verdict;
}

bool gt_perfetto_recognise(struct gt_text head)
{
	bool more_follows = head.size >= (64 << 10);
	int evident = 0;

	for (struct gt_wire_field packet; head.size && evident < ENOUGH_PACKETS;) {
		if (!take(&head, false, &packet))
			return evident > !is_spent(head, false);

		enum packet_match verdict = packet.number == 1 && packet.type == GT_WIRE_BYTES
						    ? check_packet(&packet)
						    : FOREIGN;

		/* After two valid packets, a malformed one means a damaged trace. */
		if (verdict == FOREIGN)
			return evident > 1;
		evident += verdict == EVIDENT && (is_whole(&packet) || more_follows);
	}
	return evident;
}
