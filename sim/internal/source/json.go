package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
)

// isJSON holds for one or more JSON documents. They get a reader of their own because YAML 1.1 lacks
// some of JSON's escapes, and wants --- between documents. Anything else that opens with a brace is KYAML.
func isJSON(text []byte) bool {
	if text = bytes.TrimSpace(text); len(text) == 0 || text[0] != '{' && text[0] != '[' {
		return false
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// jsonReader reads text that isJSON has accepted.
type jsonReader struct {
	*builder
	decoder *json.Decoder
	offset  int64
	at      Position
}

func (b *builder) jsonDocuments() (documents []*Value) {
	r := jsonReader{builder: b, decoder: json.NewDecoder(bytes.NewReader(b.text)), at: Position{b.file, 1}}
	r.decoder.UseNumber()
	for !b.abandoned && r.decoder.More() {
		documents = append(documents, r.value(0))
	}
	return documents
}

func (r *jsonReader) token() json.Token {
	token, err := r.decoder.Token()
	if err != nil {
		r.abandon(r.at.Line, "not valid JSON: "+err.Error(), "check its quotes, commas and brackets")
	}
	r.at.Line += bytes.Count(r.text[r.offset:r.decoder.InputOffset()], []byte("\n"))
	r.offset = r.decoder.InputOffset()
	return token
}

func (r *jsonReader) value(depth int) *Value {
	switch token := r.token().(type) {
	case string:
		return &Value{Position: r.at, Kind: String, Text: token}
	case json.Number:
		return Plain(r.at, token.String())
	case bool:
		return Plain(r.at, strconv.FormatBool(token))
	case json.Delim:
		return r.collection(token, depth)
	}
	return &Value{Position: r.at}
}

func (r *jsonReader) collection(opening json.Delim, depth int) *Value {
	v := &Value{Position: r.at, Kind: List}
	if depth > MaxDepth {
		r.tooDeep(r.at.Line)
	}
	for !r.abandoned && r.decoder.More() {
		if opening == '[' {
			v.Items = append(v.Items, r.value(depth+1))
			continue
		}
		key, _ := r.token().(string)
		at := r.at
		field := r.value(depth + 1)
		field.Key, field.Position = key, at
		v.Items = append(v.Items, field)
	}
	if r.token(); opening == '{' {
		v.Kind = Map
		v.Items, _ = r.distinct(v.Items)
	}
	return v
}
