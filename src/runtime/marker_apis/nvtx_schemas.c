#include "runtime/marker_apis/nvtx_schemas.h"

#include "base/text.h"

#include <stdlib.h>

#define FIRST_CHOSEN_ID (UINT64_C(1) << 32)
#define ENTRY_LIMIT 1024
#define LENGTH_LIMIT (UINT64_C(1) << 28)

enum {
	GIVES_PACKING = 1 << 7,
	GIVES_ID = 1 << 8,
	GIVES_SIZE = 1 << 6,
	ENUM_GIVES_ID = 1 << 5,
	SCHEMA_UNION = 3
};

enum {
	IS_POINTER = 1 << 1,
	IS_OFFSET = 3 << 2,
	ARRAY = 7 << 4,
	ARRAY_FIXED = 1 << 4,
	ARRAY_TO_ZERO = 2 << 4,
	ARRAY_BY_INDEX = 3 << 4,
	ROLE = 3 << 10,
	ROLE_MESSAGE = 1 << 10
};

enum {
	TYPE_STRING = 75,
	TYPE_UTF32 = 78,
	TYPE_REGISTERED = 80
};

struct gt_nvtx_schema {
	struct gt_nvtx_schema *previous;
	const void *domain;
	uint64_t id;
	size_t size, alignment; /* As an entry of another schema; 0 when that is not known. */
	size_t packing;
	size_t entry_count; /* The last is the message; 0 without one. */
	struct gt_nvtx_entry entries[];
};

struct extent {
	size_t size, alignment;
};

static const struct gt_nvtx_schema *find(const struct gt_nvtx_schemas *schemas, const void *domain,
					 uint64_t id)
{
	const struct gt_nvtx_schema *schema = schemas->latest;

	while (schema && (schema->id != id || schema->domain != domain))
		schema = schema->previous;
	return schema;
}

/* Of one item; of a string, one character. Zeroes for a type that is not known. */
static struct extent item_of(const struct gt_nvtx_schemas *schemas, const void *domain,
			     uint64_t type)
{
	/* clang-format off */
	static const uint8_t sizes[] = {
		[1] = 1, 1, 2, 2, 4, 4, 8, 8, 8, 8,	/* C's integers */
		[11] = 1, 1, 2, 2, 4, 4, 8, 8,		/* those of stdint.h */
		[19] = 4, 8, 16, 8, 8, 4, 1, 2, 4,	/* reals, sizes, addresses and characters */
		[32] = 1, 16, 16, [42] = 2, 4, 8, 16, [50] = 2, [52] = 4,
		[68] = 4, 4, 8, 4, 8, 4, 8,		/* categories, colours and ids */
		[TYPE_STRING] = 1, 1, 2, 4, [TYPE_REGISTERED] = 8};
	/* clang-format on */
	if (type < sizeof(sizes))
		return (struct extent){sizes[type], sizes[type]};
	const struct gt_nvtx_schema *inner = find(schemas, domain, type);

	return inner ? (struct extent){inner->size, inner->alignment} : (struct extent){0};
}

static bool is_string(const struct gt_nvtx_entry *entry)
{
	return entry->type >= TYPE_STRING && entry->type <= TYPE_UTF32;
}

/* A string with no length of any kind is a pointer too. */
static bool is_pointer(const struct gt_nvtx_entry *entry)
{
	return entry->flags & IS_POINTER || entry->type == TYPE_REGISTERED ||
	       (is_string(entry) && !(entry->flags & ARRAY) && !entry->length);
}

static size_t alignment_of(const struct gt_nvtx_schemas *schemas,
			   const struct gt_nvtx_schema *schema, const struct gt_nvtx_entry *entry)
{
	size_t natural = is_pointer(entry)
				 ? sizeof(void *)
				 : item_of(schemas, schema->domain, entry->type).alignment;

	return schema->packing ? GT_MIN(natural, schema->packing) : natural;
}

static uint64_t add(struct gt_nvtx_schemas *schemas, struct gt_nvtx_schema *schema)
{
	if (!schema->id)
		schema->id = FIRST_CHOSEN_ID + schemas->id_count++;
	schema->previous = schemas->latest;
	while (!atomic_compare_exchange_weak(&schemas->latest, &schema->previous, schema))
		continue;
	if (schema->entry_count)
		schemas->have_messages = true;
	return schema->id;
}

uint64_t gt_nvtx_schemas_add(struct gt_nvtx_schemas *schemas, const void *domain,
			     const struct gt_nvtx_schema_attributes *attributes)
{
	if (!attributes || !attributes->entries)
		return 0;
	const struct gt_nvtx_entry *entries = attributes->entries;
	size_t count = 0, kept = 0;

	/* Without a count, an entry of no type ends them. */
	for (; count < (attributes->entry_count ? attributes->entry_count : SIZE_MAX) &&
	       entries[count].type;
	     count++)
		if (!kept && count < ENTRY_LIMIT && (entries[count].flags & ROLE) == ROLE_MESSAGE &&
		    attributes->type < SCHEMA_UNION)
			kept = count + 1;
	struct gt_nvtx_schema *schema = calloc(1, sizeof(*schema) + kept * sizeof(*entries));

	if (!schema)
		return 0;
	schema->domain = domain;
	schema->id = attributes->given & GIVES_ID ? attributes->id : 0;
	schema->size = attributes->given & GIVES_SIZE ? attributes->size : 0;
	schema->packing = attributes->given & GIVES_PACKING ? attributes->packing : 0;
	schema->entry_count = kept;
	memcpy(schema->entries, entries, kept * sizeof(*entries));
	for (size_t i = 0; i < count; i++) {
		size_t alignment = alignment_of(schemas, schema, &entries[i]);

		schema->alignment = GT_MAX(schema->alignment, alignment);
	}
	return add(schemas, schema);
}

uint64_t gt_nvtx_schemas_add_enum(struct gt_nvtx_schemas *schemas, const void *domain,
				  const struct gt_nvtx_enum_attributes *attributes)
{
	struct gt_nvtx_schema *schema = attributes ? calloc(1, sizeof(*schema)) : NULL;

	if (!schema)
		return 0;
	schema->domain = domain;
	schema->id = attributes->given & ENUM_GIVES_ID ? attributes->id : 0;
	schema->size = schema->alignment = attributes->size;
	return add(schemas, schema);
}

/* 0 for what lies outside the payload. */
static uint64_t number_at(const struct gt_nvtx_payload *payload, size_t offset, size_t size)
{
	uint64_t number = 0;

	if (size <= sizeof(number) && offset <= payload->size && size <= payload->size - offset)
		memcpy(&number, payload->bytes + offset, size);
	return number;
}

/* Where an entry lies in one payload. */
struct place {
	size_t offset;
	size_t item_size, items;
};

/* False when the payload does not say how many items the entry has. */
static bool count_items(const struct gt_nvtx_entry *entry, const struct gt_nvtx_payload *payload,
			struct place *places, size_t index)
{
	struct place *place = &places[index];
	uint64_t array = entry->flags & ARRAY;

	if (!array || array == ARRAY_FIXED) {
		place->items = array || is_string(entry) ? entry->length : 1;
	} else if (array == ARRAY_BY_INDEX && entry->length < index &&
		   places[entry->length].items == 1) {
		place->items = number_at(payload, places[entry->length].offset,
					 places[entry->length].item_size);
	} else if (array == ARRAY_TO_ZERO && !entry->length &&
		   place->item_size <= sizeof(uint64_t)) {
		for (place->items = 1;
		     number_at(payload, place->offset + (place->items - 1) * place->item_size,
			       place->item_size);)
			place->items++;
	} else {
		return false;
	}
	return place->items < LENGTH_LIMIT && place->item_size < LENGTH_LIMIT;
}

/* Each entry's place may depend on all before it, so the message is found by walking to it. */
static bool find_message(const struct gt_nvtx_schemas *schemas, const struct gt_nvtx_schema *schema,
			 const struct gt_nvtx_payload *payload, struct place *message)
{
	struct place places[schema->entry_count];
	bool is_known = true;
	size_t end = 0;

	for (size_t i = 0; i < schema->entry_count; i++) {
		const struct gt_nvtx_entry *entry = &schema->entries[i];
		size_t alignment = alignment_of(schemas, schema, entry);

		is_known = (is_known || entry->offset) && alignment && !(entry->flags & IS_OFFSET);
		places[i] = (struct place){0};
		if (!is_known)
			continue;
		places[i].offset = entry->offset ? entry->offset
						 : (end + alignment - 1) / alignment * alignment;
		places[i].item_size = is_pointer(entry)
					      ? sizeof(void *)
					      : item_of(schemas, schema->domain, entry->type).size;
		places[i].items = 1;
		is_known = places[i].item_size &&
			   (is_pointer(entry) || count_items(entry, payload, places, i));
		places[i].items *= is_known;
		end = places[i].offset + places[i].items * places[i].item_size;
	}
	*message = places[schema->entry_count - 1];
	return is_known;
}

static const char *read_text(const struct gt_nvtx_payload *text, struct place place,
			     struct gt_buffer *scratch)
{
	for (size_t i = 0; i < place.items; i++) {
		size_t offset = place.offset + i * place.item_size;
		uint32_t unit = (uint32_t)number_at(text, offset, place.item_size);

		if (!unit)
			break;
		if (place.item_size == 2 && unit >> 10 == 0xd800 >> 10 && ++i < place.items)
			unit = 0x10000 +
			       ((unit & 0x3ff) << 10 | (number_at(text, offset + 2, 2) & 0x3ff));
		if (place.item_size == 1)
			gt_buffer_byte(scratch, (char)unit);
		else
			gt_text_code_point(scratch, unit);
	}
	return scratch->size ? gt_buffer_string(scratch) : NULL;
}

static const char *message_in(const struct gt_nvtx_schemas *schemas, const void *domain,
			      const struct gt_nvtx_payload *payload, struct gt_buffer *scratch)
{
	const struct gt_nvtx_schema *schema = find(schemas, domain, payload->schema);
	struct place place;

	if (!schema || !schema->entry_count || !payload->bytes ||
	    !find_message(schemas, schema, payload, &place))
		return NULL;
	const struct gt_nvtx_entry *entry = &schema->entries[schema->entry_count - 1];

	if (!is_string(entry) && entry->type != TYPE_REGISTERED)
		return NULL;
	if (!is_pointer(entry))
		return read_text(payload, place, scratch);
	const char *text = (const char *)number_at(payload, place.offset, sizeof(text));

	if (!text || entry->type == TYPE_REGISTERED)
		return text;
	/* Text that is pointed to has a fixed length or a terminator, or else is not read. */
	if ((entry->flags & ARRAY) > ARRAY_TO_ZERO)
		return NULL;
	place = (struct place){0, item_of(schemas, domain, entry->type).size,
			       entry->length ? entry->length : LENGTH_LIMIT};
	return read_text(&(struct gt_nvtx_payload){.size = SIZE_MAX, .bytes = text}, place,
			 scratch);
}

const char *gt_nvtx_schemas_message(const struct gt_nvtx_schemas *schemas, const void *domain,
				    const struct gt_nvtx_payload *payloads, size_t count,
				    struct gt_buffer *scratch)
{
	const char *message = NULL;

	for (size_t i = 0; schemas->have_messages && payloads && !message && i < count; i++)
		message = message_in(schemas, domain, &payloads[i], scratch);
	return message;
}

void gt_nvtx_schemas_finish(struct gt_nvtx_schemas *schemas)
{
	for (struct gt_nvtx_schema *schema = schemas->latest, *previous; schema;
	     schema = previous) {
		previous = schema->previous;
		free(schema);
	}
	*schemas = (struct gt_nvtx_schemas){0};
}
