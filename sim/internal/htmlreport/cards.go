package htmlreport

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"html/template"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"slices"

	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Up to these sizes each node is drawn with its name. Past them a pool is a picture, which costs under a byte a card.
const (
	maxNamedNodes = 120
	maxNamedCards = 1000
	maxMapPools   = 24
	mapWidth      = 1024
)

// cardMap shows how full each card is.
type cardMap struct {
	Legend []key
	Pools  []poolMap
}

type poolMap struct {
	Name, Summary string
	Nodes         []nodeMap
	Image         template.URL
}

type nodeMap struct {
	Name  string
	Cards []card
}

type card struct {
	Percent float64
	Colour  colour
}

var shades = []key{{"■", paleGrey, "free"}, {"■", 0xf6cf8b, "up to half allocated"}, {"■", orange, "more than half"}, {"■", blue, "full"}}

func shadeOf(percent float64) colour {
	switch {
	case percent <= 0:
		return shades[0].Colour
	case percent <= 50:
		return shades[1].Colour
	case percent < 100:
		return shades[2].Colour
	}
	return shades[3].Colour
}

// newCardMap returns nil for a fleet without cards.
func newCardMap(nodes []result.NodeUse) (*cardMap, error) {
	var names []string
	byPool, cards := map[string][]result.NodeUse{}, 0
	for _, n := range nodes {
		name := cmp.Or(n.Pool, "Nodes from manifests")
		if byPool[name] == nil && len(names) >= maxMapPools {
			name = "Other pools"
		}
		if byPool[name] == nil {
			names = append(names, name)
		}
		byPool[name], cards = append(byPool[name], n), cards+len(n.CardPercents)
	}
	if cards == 0 {
		return nil, nil
	}
	m := &cardMap{Legend: shades}
	for _, name := range names {
		pool := poolMap{Name: name, Summary: describeCards(byPool[name])}
		if len(nodes) <= maxNamedNodes && cards <= maxNamedCards {
			pool.Nodes = nameNodes(byPool[name])
		} else {
			var err error
			if pool.Image, err = paintNodes(byPool[name], len(nodes), cards); err != nil {
				return nil, fmt.Errorf("drawing the cards of %s: %w", name, err)
			}
			pool.Summary += " Each column is a node, from the fullest to the emptiest, row after row."
		}
		m.Pools = append(m.Pools, pool)
	}
	return m, nil
}

func describeCards(nodes []result.NodeUse) string {
	var all, full, free float64
	for _, n := range nodes {
		for _, percent := range n.CardPercents {
			if all++; percent >= 100 {
				full++
			} else if percent <= 0 {
				free++
			}
		}
	}
	return fmt.Sprintf("%s, %s: %s full, %s partly allocated, %s free.", report.Plural(len(nodes), "node"), report.Plural(int(all), "card"),
		report.Number(full), report.Number(all-full-free), report.Number(free))
}

func nameNodes(nodes []result.NodeUse) (named []nodeMap) {
	for _, n := range nodes {
		node := nodeMap{Name: shorten(n.Name, 40)}
		for _, percent := range n.CardPercents {
			node.Cards = append(node.Cards, card{percent, shadeOf(percent)})
		}
		named = append(named, node)
	}
	return named
}

// paintNodes draws a column of cards for each node. Sorting them turns thousands of specks into bands that can be read.
func paintNodes(nodes []result.NodeUse, nodesInFleet, cardsInFleet int) (template.URL, error) {
	// maxTall keeps one freak node from stretching every row. Taller nodes go on in the next column.
	const maxTall, gap = 16, 12
	// The whole fleet should take about six rows, and 500 pixels.
	width := min(max(6*mapWidth/nodesInFleet, 1), 10)
	height := min(max(500*mapWidth/(width*cardsInFleet), 1), 10)
	var columns []result.Numbers
	tall := 1
	for _, n := range slices.SortedStableFunc(slices.Values(nodes), func(a, b result.NodeUse) int {
		return cmp.Or(cmp.Compare(fullness(b), fullness(a)), slices.Compare(b.CardPercents, a.CardPercents))
	}) {
		columns, tall = slices.AppendSeq(columns, slices.Chunk(n.CardPercents, maxTall)), max(tall, min(len(n.CardPercents), maxTall))
	}
	perRow, rowHeight := mapWidth/width, tall*height+gap
	palette := color.Palette{color.White}
	for _, shade := range shades {
		palette = append(palette, shade.Colour)
	}
	picture := image.NewPaletted(image.Rect(0, 0, mapWidth, max(1, (len(columns)+perRow-1)/perRow)*rowHeight), palette)
	filled := image.Pt(width, height)
	if min(width, height) >= 5 {
		filled = filled.Sub(image.Pt(1, 1))
	}
	for i, column := range columns {
		for j, percent := range column {
			corner := image.Pt(i%perRow*width, i/perRow*rowHeight+j*height)
			draw.Draw(picture, image.Rectangle{corner, corner.Add(filled)}, image.NewUniform(shadeOf(percent)), image.Point{}, draw.Src)
		}
	}
	var encoded bytes.Buffer
	err := png.Encode(&encoded, picture)
	return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(encoded.Bytes())), err
}

func fullness(n result.NodeUse) float64 {
	var sum float64
	for _, percent := range n.CardPercents {
		sum += percent
	}
	return sum / float64(max(1, len(n.CardPercents)))
}
