package htmlreport

import (
	"encoding/json"
	"flag"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var keepPages = flag.String("pages", "", "also write the tested pages into this `folder`, to look at")

// inspector opens each page in frames of two widths, and measures what the browser made of it.
const inspector = `<!doctype html><pre id="out"></pre>FRAMES<script>
onload = () => { out.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const outside = label => {
    const box = label.getBoundingClientRect(), chart = label.closest("svg").getBoundingClientRect();
    return box.width > 0 && (box.left < chart.left - 2 || box.right > chart.right + 2 || box.top < chart.top - 2 || box.bottom > chart.bottom + 2);
  };
  return {
    Page: frame.name, Width: frame.clientWidth, Height: page.documentElement.scrollHeight,
    Overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    Charts: all("svg").filter(svg => svg.getBoundingClientRect().height > 10).length,
    Pictures: all("img").filter(img => img.naturalWidth > 0).length,
    Injected: all(".injected, script").length, Title: page.title,
    Clipped: all("svg text").filter(outside).map(label => label.textContent),
  };
})) };
</script>`

type inspection struct {
	Page, Title                                         string
	Width, Height, Overflow, Charts, Pictures, Injected int
	Clipped                                             []string
}

func TestPagesInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("there is no chromium on PATH; install it to test the report in a browser")
	}
	pages := map[string]struct {
		text             string
		charts, pictures int
	}{
		"large":             {render(t, Run, largeRun()), 6, 2},
		"plan":              {render(t, Plan, planOf("h100")), 5, 0},
		"comparison":        {render(t, Comparison, comparisonOf("admission.p99Ms")), 1, 0},
		"markup-run":        {render(t, Run, runOf(markup, 4, 200)), 6, 0},
		"markup-plan":       {render(t, Plan, planOf(markup)), 5, 0},
		"markup-comparison": {render(t, Comparison, comparisonOf(markup)), 1, 0},
	}
	frames := ""
	for name, page := range pages {
		for _, width := range []string{"1200", "420"} {
			frames += `<iframe name="` + name + `" src="/` + name + `" width="` + width + `"></iframe>`
		}
		if *keepPages != "" {
			require.NoError(t, os.WriteFile(filepath.Join(*keepPages, name+".html"), []byte(page.text), 0o600))
		}
	}
	var fetched sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if page, ok := pages[r.URL.Path[1:]]; ok {
			_, _ = io.WriteString(w, page.text)
		} else if r.URL.Path == "/" {
			_, _ = io.WriteString(w, strings.Replace(inspector, "FRAMES", frames, 1))
		} else if r.URL.Path != "/favicon.ico" {
			fetched.Store(r.URL.Path, true)
		}
	}))
	defer server.Close()

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	dom, err := exec.CommandContext(t.Context(), chromium, append(args, server.URL)...).Output()
	require.NoError(t, err)
	match := regexp.MustCompile(`<pre id="out">(.+?)</pre>`).FindSubmatch(dom)
	require.NotNil(t, match, "%s", dom)
	var seen []inspection
	require.NoError(t, json.Unmarshal([]byte(html.UnescapeString(string(match[1]))), &seen))
	require.Len(t, seen, 2*len(pages))

	for _, got := range seen {
		want := inspection{Page: got.Page, Title: got.Title, Width: got.Width, Height: got.Height, Clipped: []string{}}
		want.Charts, want.Pictures = pages[got.Page].charts, pages[got.Page].pictures
		assert.Equal(t, want, got)
		assert.Equal(t, strings.HasPrefix(got.Page, "markup"), strings.HasPrefix(got.Title, markup))
		if got.Width > 1000 {
			assert.Less(t, got.Height, 8000, "%s is too long to read", got.Page)
		}
	}
	for path := range fetched.Range {
		t.Errorf("a page fetched %s", path)
	}
}
