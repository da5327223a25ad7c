package render

import (
	"cmp"
	"encoding/xml"
	"io"

	"github.com/fleetsim/fleetsim/sim/verdict"
)

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitFiles struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Files []*junitFile `xml:"testsuite"`
}

type junitFile struct {
	Name string `xml:"name,attr"`
	junitCounts
	Objects []junitObject `xml:"testcase"`
}

type junitObject struct {
	Name    string       `xml:"name,attr"`
	Class   string       `xml:"classname,attr"`
	File    string       `xml:"file,attr"`
	Line    int          `xml:"line,attr"`
	Failure *junitReason `xml:"failure"`
	Skipped *junitReason `xml:"skipped"`
	Output  string       `xml:"system-out,omitempty"`
}

type junitReason struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (c *junitCounts) add(status verdict.Status) {
	c.Tests++
	switch status {
	case verdict.Failed:
		c.Failures++
	case verdict.Unchecked:
		c.Skipped++
	}
}

// JUnit writes a suite for each file and a case for each object. An unchecked object is skipped.
func JUnit(w io.Writer, r *verdict.Report) error {
	var all junitFiles
	byName := map[string]*junitFile{}
	for _, object := range r.Objects {
		file := byName[object.File]
		if file == nil {
			file = &junitFile{Name: object.File}
			byName[object.File], all.Files = file, append(all.Files, file)
		}
		file.Objects = append(file.Objects, junitCase(object))
		file.add(object.Status)
		all.add(object.Status)
	}
	document, err := xml.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(document)+"\n")
	return err
}

func junitCase(object verdict.Object) junitObject {
	c := junitObject{Name: object.Object, Class: object.File, File: object.File, Line: object.Line}
	for _, finding := range object.Findings {
		c.Name = cmp.Or(c.Name, positionOf(finding).String())
		switch {
		case finding.Severity == verdict.Error:
			c.Failure = cmp.Or(c.Failure, &junitReason{Message: finding.Message})
			c.Failure.Text += findingText(finding)
		case finding.Rule == verdict.RuleUnchecked && object.Status == verdict.Unchecked:
			c.Skipped = &junitReason{Message: finding.Message, Text: findingText(finding)}
		default:
			c.Output += findingText(finding)
		}
	}
	return c
}
