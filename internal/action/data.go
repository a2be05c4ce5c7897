package action

// DataAccess is one entry of a tool rule's data_access list, ready to enforce.
type DataAccess struct {
	// Tables holds names or globs. It is empty for a tool whose result has no table.
	Tables []string `json:"tables,omitempty"`
	// Fields holds the names or globs that may be seen. With none, all may.
	Fields []string `json:"fields,omitempty"`
	Mask   []string `json:"mask,omitempty"`
	// Where maps a column to the value that it must have: a string, number or boolean, or a list.
	Where map[string]any `json:"where,omitempty"`
	// Operations holds the kinds of statement allowed. With none, only select is.
	Operations []string `json:"operations,omitempty"`
	// Functions names SQL functions allowed beyond the known harmless ones.
	Functions []string `json:"functions,omitempty"`
	// AllowText lets through a result that is text and so cannot be cut to fields.
	AllowText bool   `json:"allow_text,omitempty"`
	Rule      string `json:"rule,omitempty"`
}
