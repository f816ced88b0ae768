package rule

import "github.com/tidings/tidings/client/wire"

// Copied maps each of the entity's columns that the rule copies unchanged to the first target column that gets it.
func (r *Rule) Copied(schema wire.Schema) map[string]string {
	copied := map[string]string{}
	for i, value := range r.values {
		if value.Copy < 0 {
			continue
		}
		from := schema.Columns[value.Copy].Name
		if copied[from] == "" {
			copied[from] = r.Columns[i].Name
		}
	}
	return copied
}
