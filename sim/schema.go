package sim

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// WriteSchema writes a JSON Schema of the scenario file, for editors. Validate checks more than it can.
func WriteSchema(w io.Writer) error {
	schema, err := scenario.Schema()
	if err != nil {
		return fmt.Errorf("generating the schema: %w", err)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(schema)
}
