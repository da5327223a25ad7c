package scenario

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/importer/snapshot"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Import is a cluster that `fleetsim import` wrote, which a run restores before all else.
type Import struct {
	// Objects keep their status.
	Objects []manifest.Object
	// Cards has one entry for each way in which the cluster offers a model.
	Cards []gpu.Spec
}

func (p *parser) imported(v *source.Value) {
	const again = "import the dump again"
	if !p.Mapping(v, "import", keysIn[importForm]()...) {
		return
	}
	written := p.Require(v, "import", "format", "1")
	format := p.Int(written, 0, 1, math.MaxInt32)
	if format > snapshot.Format {
		p.Add(written.Position, fmt.Sprintf("this import has format %d, and this release reads up to %d", format, snapshot.Format), "use a later fleetsim, or "+again)
		return
	}
	folder := p.path(p.Require(v, "import", "folder", "cluster"))
	if format == 0 || folder == "" {
		return
	}
	path := filepath.Join(folder, snapshot.IndexFile)
	data, err := source.ReadFile(p.options.Files, path)
	if p.Merge(v.Position, err); err != nil {
		return
	}
	var index snapshot.Index
	if err := json.Unmarshal(data, &index); err != nil {
		p.Add(source.Position{File: path}, "this is not the index of an import: "+err.Error(), again)
		return
	}
	if int64(index.Format) != format {
		p.Add(written.Position, fmt.Sprintf("this says format %d, but %s has format %d", format, path, index.Format), "make them agree, or "+again)
		return
	}
	for _, file := range index.Files {
		p.s.Import.Objects = append(p.s.Import.Objects, p.manifests.Load(filepath.Join(folder, file.Name), source.Position{File: path})...)
	}
	for _, cards := range index.Cards {
		p.s.Import.Cards = append(p.s.Import.Cards, cards.Spec())
	}
	for _, finding := range index.Findings {
		p.s.Notes = append(p.s.Notes, Note{Kind: finding.Kind, Message: "import: " + finding.Message})
	}
}
