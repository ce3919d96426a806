/* Debug annotations, which are Perfetto's arguments. Each goes through JSON, so that it means what
 * it would in a Chrome trace. */
#include "base/number.h"
#include "base/text.h"
#include "import/own_args.h"
#include "import/perfetto/perfetto.h"

/* clang-format off */
enum { NAME_ID = 1, BOOL = 2, UINT = 3, INT = 4, DOUBLE = 5, STRING = 6, POINTER = 7, NESTED = 8,
       JSON = 9, NAME = 10, ENTRY = 11, ITEM = 12, STRING_ID = 17, FIELDS };
enum { NESTED_TYPE = 1, NESTED_KEY = 2, NESTED_ENTRY = 3, NESTED_ITEM = 4, NESTED_INT = 5,
       NESTED_DOUBLE = 6, NESTED_BOOL = 7, NESTED_STRING = 8, NESTED_FIELDS };
enum { NESTED_IS_DICT = 1, NESTED_IS_ARRAY = 2 };
/* clang-format on */

#define DEEPEST_VALUE 64

struct json_writer {
	struct gt_catalog *catalog;
	const struct gt_sequence *sequence;
	struct gt_buffer *out;
};

static void write_double(struct gt_buffer *out, uint64_t bits)
{
	gt_buffer_text(out, gt_real_digits(gt_wire_double(bits)).text);
}

static void write_string(struct gt_buffer *out, struct gt_text text)
{
	gt_text_json(out, text.bytes, text.size);
}

static bool next_numbered(struct gt_text *message, uint32_t number, struct gt_text *bytes)
{
	for (struct gt_wire_field field; gt_wire_field(message, &field);) {
		*bytes = field.bytes;
		if (field.number == number)
			return true;
	}
	return false;
}

/* The older form of dictionaries and arrays. A comma too many is removed later. */
static void write_nested(struct gt_buffer *out, struct gt_text value, int depth)
{
	struct gt_wire_field fields[NESTED_FIELDS];
	struct gt_text keys = value;
	struct gt_text key;
	struct gt_text inner;

	gt_wire_fields(value, fields, NESTED_FIELDS);

	uint64_t type = fields[NESTED_TYPE].value;

	if ((type == NESTED_IS_DICT || type == NESTED_IS_ARRAY) && depth < DEEPEST_VALUE) {
		bool is_dict = type == NESTED_IS_DICT;

		gt_buffer_byte(out, is_dict ? '{' : '[');
		while (next_numbered(&value, is_dict ? NESTED_ENTRY : NESTED_ITEM, &inner) &&
		       (!is_dict || next_numbered(&keys, NESTED_KEY, &key))) {
			if (is_dict) {
				write_string(out, key);
				gt_buffer_byte(out, ':');
			}
			write_nested(out, inner, depth + 1);
			gt_buffer_byte(out, ',');
		}
		gt_buffer_byte(out, is_dict ? '}' : ']');
	} else if (fields[NESTED_INT].number) {
		gt_buffer_int(out, (int64_t)fields[NESTED_INT].value);
	} else if (fields[NESTED_DOUBLE].number) {
		write_double(out, fields[NESTED_DOUBLE].value);
	} else if (fields[NESTED_BOOL].number) {
		gt_buffer_text(out, fields[NESTED_BOOL].value ? "true" : "false");
	} else {
		write_string(out, fields[NESTED_STRING].bytes);
	}
}

static struct gt_text text_in(const struct json_writer *writer, const struct gt_wire_field *fields,
			      int whole, int id, enum gt_interned table)
{
	if (fields[whole].number)
		return fields[whole].bytes;
	return gt_catalog_text(writer->catalog,
			       gt_perfetto_interned(writer->sequence, table, fields[id].value));
}

static void write_value(const struct json_writer *writer, struct gt_text annotation,
			const struct gt_wire_field *fields, int depth)
{
	struct gt_buffer *out = writer->out;
	bool is_dict = fields[ENTRY].number;

	if ((is_dict || fields[ITEM].number) && depth < DEEPEST_VALUE) {
		struct gt_wire_field inner_fields[FIELDS];

		gt_buffer_byte(out, is_dict ? '{' : '[');
		for (struct gt_text inner;
		     next_numbered(&annotation, is_dict ? ENTRY : ITEM, &inner);) {
			gt_wire_fields(inner, inner_fields, FIELDS);
			if (is_dict) {
				write_string(out, text_in(writer, inner_fields, NAME, NAME_ID,
							  GT_INTERNED_ANNOTATION_NAME));
				gt_buffer_byte(out, ':');
			}
			write_value(writer, inner, inner_fields, depth + 1);
			gt_buffer_byte(out, ',');
		}
		gt_buffer_byte(out, is_dict ? '}' : ']');
	} else if (fields[INT].number) {
		gt_buffer_int(out, (int64_t)fields[INT].value);
	} else if (fields[UINT].number || fields[POINTER].number) {
		gt_buffer_uint(out, fields[UINT].value | fields[POINTER].value);
	} else if (fields[DOUBLE].number) {
		write_double(out, fields[DOUBLE].value);
	} else if (fields[BOOL].number) {
		gt_buffer_text(out, fields[BOOL].value ? "true" : "false");
	} else if (fields[JSON].number) {
		gt_buffer_append(out, fields[JSON].bytes.bytes, fields[JSON].bytes.size);
	} else if (fields[NESTED].number) {
		write_nested(out, fields[NESTED].bytes, depth);
	} else if (fields[STRING].number || fields[STRING_ID].number) {
		write_string(out, text_in(writer, fields, STRING, STRING_ID, GT_INTERNED_STRING));
	} else {
		gt_buffer_text(out, "null");
	}
}

static struct gt_json_value value_of(const struct json_writer *writer, struct gt_text annotation,
				     const struct gt_wire_field *fields)
{
	static const char padding[GT_WINDOW_PADDING];
	struct gt_buffer *out = writer->out;
	struct gt_json_value value;

	if (fields[STRING].number || fields[STRING_ID].number)
		return (struct gt_json_value){
			text_in(writer, fields, STRING, STRING_ID, GT_INTERNED_STRING),
			GT_JSON_STRING};
	out->size = 0;
	write_value(writer, annotation, fields, 0);
	gt_buffer_append(out, padding, sizeof(padding));
	if (out->failed)
		return (struct gt_json_value){gt_span(""), GT_JSON_STRING};

	struct gt_json json = {out->data, out->data + out->size - sizeof(padding), GT_JSON_FINE};

	if (!gt_json_value(&json, &value))
		return (struct gt_json_value){gt_span_between(out->data, json.end), GT_JSON_STRING};
	return value;
}

/* What rocprofv3 calls the arguments that have a field. */
static struct gt_text usual_key(struct gt_text key)
{
	static const char *const pairs[][2] = {{"corr_id", "correlation"},
					       {"agent", "device"},
					       {"stream_ID", "stream"},
					       {"copy_bytes", "bytes"}};

	for (size_t i = 0; i < GT_COUNT_OF(pairs); i++)
		if (gt_span_is(key, pairs[i][0]))
			return gt_span(pairs[i][1]);
	return key;
}

void gt_perfetto_annotation(struct gt_perfetto *perfetto, const struct gt_sequence *sequence,
			    struct gt_text annotation, struct gt_event *event, int64_t *thread)
{
	struct gt_import *import = perfetto->import;
	struct json_writer writer = {import->catalog, sequence, &perfetto->text};
	struct gt_wire_field fields[FIELDS];

	gt_wire_fields(annotation, fields, FIELDS);

	struct gt_text key = text_in(&writer, fields, NAME, NAME_ID, GT_INTERNED_ANNOTATION_NAME);

	if (!import->query->details && event->kind != GT_EVENT_CALL &&
	    !(event->flags & GT_EVENT_ON_DEVICE) && !gt_span_starts(key, "gt_"))
		return;

	struct gt_json_value value = value_of(&writer, annotation, fields);

	if (gt_own_arg(import, event, key, value.text, thread) ||
	    gt_conventions_lift(event, usual_key(key), value) || !import->query->details)
		return;
	if (fields[POINTER].number)
		gt_import_arg(import, (struct gt_arg){gt_import_name(import, key), GT_ARG_POINTER,
						      .unsigned_integer = fields[POINTER].value});
	else
		gt_conventions_json_arg(&perfetto->conventions, gt_import_name(import, key), value);
}
