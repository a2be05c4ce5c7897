package author

import (
	"reflect"
	"time"

	"github.com/lidgate/lidgate/internal/policy"
)

type object = map[string]any

// Schema returns a JSON Schema of the policy file, or of a test file. It is read off the very
// types that the loader fills, so the two cannot differ.
func Schema(tests bool) map[string]any {
	root, title := reflect.TypeFor[policy.Document](), "Lidgate policy"
	if tests {
		root, title = reflect.TypeFor[TestFile](), "Lidgate policy tests"
	}
	definitions := object{}
	schema := structSchema(root, definitions)
	schema["properties"].(object)["$schema"] = object{"type": "string"}
	schema["$schema"], schema["title"], schema["$defs"] = "https://json-schema.org/draft/2020-12/schema", title, definitions
	return schema
}

func structSchema(t reflect.Type, definitions object) object {
	properties, required := object{}, []string{}
	for _, f := range policy.Fields(t) {
		if properties[f.Key] = valueSchema(f.Type, f.Enum, definitions); f.Required {
			required = append(required, f.Key)
		}
	}
	return object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func valueSchema(t reflect.Type, enum []string, definitions object) object {
	switch t {
	case reflect.TypeFor[policy.Text]():
		return object{"type": "string"}
	case reflect.TypeFor[policy.Expr]():
		return object{"type": []string{"string", "number", "boolean"}, "description": "a CEL expression"}
	case reflect.TypeFor[time.Duration]():
		return object{"type": "string", "description": "a duration, such as 30s, 10m, 2h or 7d"}
	case reflect.TypeFor[policy.Size]():
		return object{"type": []string{"string", "integer"}, "description": "a size, such as 512MiB or 2G"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return valueSchema(t.Elem(), enum, definitions)
	case reflect.Slice:
		item := valueSchema(t.Elem(), enum, definitions)
		return object{"anyOf": []any{object{"type": "array", "items": item}, item}}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": valueSchema(t.Elem(), nil, definitions)}
	case reflect.Struct:
		if definitions[t.String()] == nil {
			definitions[t.String()] = structSchema(t, definitions)
		}
		return object{"$ref": "#/$defs/" + t.String()}
	case reflect.Interface:
		return object{}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float64:
		return object{"type": "number", "minimum": 0}
	case reflect.String:
		if len(enum) > 0 {
			return object{"enum": enum}
		}
		return object{"type": []string{"string", "number"}}
	}
	return object{"type": "integer", "minimum": 0}
}
