#include "export/packed.h"

#include "base/varint.h"

/* Most of these are 0 in any one event: a bit for each says whether it follows. */
#define FIELDS(FIELD)                                                                              \
	FIELD(event->start)                                                                        \
	FIELD(event->duration)                                                                     \
	FIELD(event->kind)                                                                         \
	FIELD(event->flags)                                                                        \
	FIELD(event->process)                                                                      \
	FIELD(event->name)                                                                         \
	FIELD(event->category)                                                                     \
	FIELD(event->thread)                                                                       \
	FIELD(event->correlation)                                                                  \
	FIELD(event->arg_count)                                                                    \
	FIELD(event->launch_start)                                                                 \
	FIELD(event->stream)                                                                       \
	FIELD(event->device)                                                                       \
	FIELD(event->direction)                                                                    \
	FIELD(event->bytes)                                                                        \
	FIELD(event->count)                                                                        \
	FIELD(event->grid[0])                                                                      \
	FIELD(event->grid[1])                                                                      \
	FIELD(event->grid[2])                                                                      \
	FIELD(event->block[0])                                                                     \
	FIELD(event->block[1])                                                                     \
	FIELD(event->block[2])                                                                     \
	FIELD(links->arrow)                                                                        \
	FIELD(links->order)                                                                        \
	FIELD(links->first_arrow)                                                                  \
	FIELD(links->arrows)                                                                       \
	FIELD(links->first_early_arrow)                                                            \
	FIELD(links->early_arrows)                                                                 \
	FIELD(links->call_name)                                                                    \
	FIELD(links->call_duration)                                                                \
	FIELD(links->copies)

#define MOST_FIELDS 32
#define TYPE_BITS 3

_Static_assert(sizeof(struct gt_event) == 128, "a new field of events must be listed in FIELDS");

void gt_pack_head(struct gt_buffer *out, const struct gt_event *event, const struct gt_links *links)
{
	uint32_t present = 0, bit = 1;
	char *head = gt_buffer_reserve(out, sizeof(present) + MOST_FIELDS * GT_VARINT_LONGEST);

	if (!head)
		return;
	uint8_t *at = (uint8_t *)head + sizeof(present);

#define PACK(field)                                                                                \
	if (field) {                                                                               \
		present |= bit;                                                                    \
		at = gt_varint_put(at, (uint64_t)(field));                                         \
	}                                                                                          \
	bit <<= 1;
	FIELDS(PACK)
#undef PACK
	memcpy(head, &present, sizeof(present));
	out->size += (size_t)((char *)at - head);
}

void gt_pack_args(struct gt_buffer *out, const struct gt_event *event)
{
	for (uint32_t i = 0; i < event->arg_count; i++) {
		const struct gt_arg *arg = &event->args[i];

		gt_buffer_varint(out, (uint64_t)arg->key << TYPE_BITS | arg->type);
		gt_buffer_varint(out, gt_arg_holds_text(arg->type) ? arg->text.size
								   : arg->unsigned_integer);
		if (gt_arg_holds_text(arg->type))
			gt_buffer_append(out, arg->text.bytes, arg->text.size);
	}
}

static inline uint64_t take(const uint8_t **at, const uint8_t *end)
{
	uint64_t value = 0;

	*at = gt_varint_get(*at, end, &value);
	return value;
}

void gt_unpack_head(struct gt_unpacked *unpacked, const void *record, size_t size)
{
	struct gt_event *event = &unpacked->linked.event;
	struct gt_links *links = &unpacked->linked.links;
	uint32_t present;
	const uint8_t *at = (const uint8_t *)record + sizeof(present);
	const uint8_t *end = (const uint8_t *)record + size;

	memcpy(&present, record, sizeof(present));
#define UNPACK(field)                                                                              \
	(field) = present & 1 ? (__typeof__(field))take(&at, end) : 0;                             \
	present >>= 1;
	FIELDS(UNPACK)
#undef UNPACK
	event->args = NULL;
	unpacked->packed_args = (struct gt_text){(const char *)at, (size_t)(end - at)};
}

bool gt_unpack_args(struct gt_unpacked *unpacked)
{
	struct gt_event *event = &unpacked->linked.event;
	const uint8_t *at = (const uint8_t *)unpacked->packed_args.bytes;
	const uint8_t *end = at + unpacked->packed_args.size;
	const struct gt_arg *room = gt_array_reach(&unpacked->args, event->arg_count);

	if (!room)
		return false;
	for (uint32_t i = 0; i < event->arg_count; i++) {
		struct gt_arg *arg = &unpacked->args.items[i];
		uint64_t key_and_type = take(&at, end), value = take(&at, end);

		arg->key = (gt_name)(key_and_type >> TYPE_BITS);
		arg->type = (enum gt_arg_type)(key_and_type & ((1 << TYPE_BITS) - 1));
		if (gt_arg_holds_text(arg->type)) {
			arg->text = (struct gt_text){(const char *)at, value};
			at += value;
		} else {
			arg->unsigned_integer = value;
		}
	}
	event->args = unpacked->args.items;
	return true;
}
