package htmlreport

import (
	"errors"
	"fmt"
	"html/template"
	"image/color"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/fleetsim/fleetsim/sim/internal/report"
)

// colour is opaque, and prints as CSS wants it.
type colour uint32

func (c colour) RGBA() (r, g, b, a uint32) {
	return color.RGBA{uint8(c >> 16), uint8(c >> 8), uint8(c), 0xff}.RGBA()
}

func (c colour) String() string { return fmt.Sprintf("#%06x", uint32(c)) }

const (
	ink      colour = 0x1b2430
	grey     colour = 0x5a6675
	midGrey  colour = 0xaab4c0
	paleGrey colour = 0xe6eaef
	blue     colour = 0x1f6fb2
	paleBlue colour = 0xa9cbe8
	orange   colour = 0xe08a00
	red      colour = 0xb3261e
	green    colour = 0x14733f
)

// series are colours that stay apart for the colour-blind.
var series = []colour{blue, orange, 0x009e73, 0xcc79a7, 0x56b4e9, 0x8c564b, 0x6a4c9c, grey}

// figure is a chart. It collects the errors of its drawing, and render returns them.
type figure struct {
	Title, Caption string
	Legend         []key
	SVG            template.HTML

	plot   *plot.Plot
	height vg.Length
	err    error
}

type key struct {
	Glyph  string
	Colour colour
	Label  string
}

var labelFont = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 12}

func newFigure(title, xLabel, yLabel string) *figure {
	f := blankFigure(title)
	f.plot.X.Label.Text, f.plot.Y.Label.Text = xLabel, yLabel
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Horizontal.Width, grid.Vertical.Color = paleGrey, 1, nil
	f.plot.Add(grid)
	return f
}

func blankFigure(title string) *figure {
	p := plot.New()
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Label.TextStyle.Color, axis.Label.Padding = labelFont, grey, 6
		axis.Tick.Label.Font, axis.Tick.Label.Color = labelFont, grey
		axis.Color, axis.Tick.Color, axis.Tick.Length, axis.Padding = midGrey, midGrey, 4, 0
		axis.Tick.Marker = roundTicks{format: report.Number}
	}
	return &figure{Title: title, plot: p, height: 250}
}

func (f *figure) key(glyph string, c colour, label string) {
	f.Legend = append(f.Legend, key{glyph, c, label})
}

func (f *figure) ok(err error) bool {
	f.err = errors.Join(f.err, err)
	return err == nil
}

func (f *figure) line(points plotter.XYs, style draw.LineStyle, fill color.Color) {
	if line, err := plotter.NewLine(points); f.ok(err) {
		line.LineStyle, line.FillColor = style, fill
		f.plot.Add(line)
	}
}

func solid(c colour) draw.LineStyle { return draw.LineStyle{Color: c, Width: 1.6} }

func dashed(c colour) draw.LineStyle {
	return draw.LineStyle{Color: c, Width: 1, Dashes: []vg.Length{4, 3}}
}

func (f *figure) dot(at plotter.XY, c colour, radius vg.Length, shape draw.GlyphDrawer) {
	if scatter, err := plotter.NewScatter(plotter.XYs{at}); f.ok(err) {
		scatter.GlyphStyle = draw.GlyphStyle{Color: c, Radius: radius, Shape: shape}
		f.plot.Add(scatter)
	}
}

func (f *figure) label(at plotter.XY, offset vg.Point, align text.XAlignment, words string) {
	if labels, err := plotter.NewLabels(plotter.XYLabels{XYs: plotter.XYs{at}, Labels: []string{words}}); f.ok(err) {
		style := &labels.TextStyle[0]
		style.Font, style.Color, style.XAlign, style.YAlign, labels.Offset = labelFont, ink, align, text.YCenter, offset
		f.plot.Add(labels)
	}
}

// span fixes the axes. It comes last, since whatever is added widens them.
func (f *figure) span(xMin, xMax, yMin, yMax float64) {
	f.plot.X.Min, f.plot.X.Max, f.plot.Y.Min, f.plot.Y.Max = xMin, xMax, yMin, yMax
}

// render draws at the size at which the page shows the figure: alone in its row, or as one of two.
func (f *figure) render(alone bool) error {
	if f.err != nil {
		return f.err
	}
	width := vg.Length(496)
	if alone {
		width = 1024
	}
	canvas := vgsvg.New(width, f.height)
	f.plot.Draw(draw.Crop(draw.New(canvas), 2, -8, 2, -6))
	var document strings.Builder
	if _, err := canvas.WriteTo(&document); err != nil {
		return err
	}
	// The canvas escapes every label. Its XML prologue has no place inside HTML.
	_, svg, _ := strings.Cut(document.String(), "<svg")
	f.SVG = template.HTML("<svg" + svg)
	return nil
}

// bar is one row of a bar chart.
type bar struct {
	name   string
	value  float64
	label  string
	colour colour
}

const maxBars = 16

// barFigure draws the first bars from the top down, or returns nil for none.
func barFigure(title string, bars []bar) *figure {
	if len(bars) == 0 {
		return nil
	}
	f := blankFigure(title)
	if len(bars) > maxBars {
		f.Caption, bars = fmt.Sprintf("The first %d of %s. ", maxBars, report.Number(float64(len(bars)))), bars[:maxBars]
	}
	var names plot.ConstantTicks
	var low, high float64
	for i, b := range bars {
		row := float64(len(bars) - 1 - i)
		if chart, err := plotter.NewBarChart(plotter.Values{b.value}, 18); f.ok(err) {
			chart.Horizontal, chart.XMin, chart.Color, chart.LineStyle.Width = true, row, b.colour, 0
			f.plot.Add(chart)
		}
		f.label(plotter.XY{X: max(b.value, 0), Y: row}, vg.Point{X: 6}, text.XLeft, b.label)
		names = append(names, plot.Tick{Value: row, Label: shorten(b.name, 36) + " "})
		low, high = min(low, b.value), max(high, b.value)
	}
	f.plot.HideX()
	f.plot.Y.Tick.Marker, f.plot.Y.Tick.Length, f.plot.Y.Tick.Label.Color, f.plot.Y.Width = names, 0, ink, 0
	f.height = vg.Length(16 + 30*len(bars))
	f.span(low, max(high, low+1e-9), -0.5, float64(len(bars))-0.5)
	return f
}
