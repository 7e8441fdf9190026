package top

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/uniseg"
)

// Live shows a cluster's rates on a screen until the user quits, which is no error, or the context ends.
// It takes over the screen, which must be initialised, and gives the terminal back before it returns.
func Live(ctx context.Context, screen tcell.Screen, cluster Sampler, interval time.Duration, view View) error {
	defer screen.Fini()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	events, updates := make(chan tcell.Event), make(chan *Update)
	helpers.Go(func() { screen.ChannelEvents(events, ctx.Done()) })
	helpers.Go(func() {
		for update, err := range Updates(ctx, cluster, interval) {
			if err != nil {
				stop(err)
				return
			}
			select {
			case updates <- update:
			case <-ctx.Done():
			}
		}
	})

	p := panel{screen: screen, view: view}
	for {
		p.draw()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case update := <-updates:
			if !p.paused || p.update == nil {
				p.update = update
			}
		case event := <-events:
			switch event := event.(type) {
			case *tcell.EventError:
				return fmt.Errorf("read the terminal: %w", event)
			case *tcell.EventKey:
				if quit := p.press(event); quit {
					return nil
				}
			}
		}
	}
}

// A panel is the state of the live view.
type panel struct {
	screen   tcell.Screen
	view     View
	update   *Update
	paused   bool
	first    int // the row at the top
	rows     int
	pageSize int
}

func (p *panel) press(key *tcell.EventKey) (quit bool) {
	switch key.Key() {
	case tcell.KeyCtrlC, tcell.KeyEscape:
		return true
	case tcell.KeyCtrlL:
		p.screen.Sync()
	case tcell.KeyUp:
		p.first--
	case tcell.KeyDown:
		p.first++
	case tcell.KeyPgUp:
		p.first -= p.pageSize
	case tcell.KeyPgDn:
		p.first += p.pageSize
	case tcell.KeyHome:
		p.first = 0
	case tcell.KeyEnd:
		p.first = p.rows
	case tcell.KeyRune:
		return p.pressLetter(key.Rune())
	}
	return false
}

func (p *panel) pressLetter(letter rune) (quit bool) {
	switch letter {
	case 'q':
		return true
	case 'h':
		p.view.PerHost = !p.view.PerHost
	case ' ':
		p.paused = !p.paused
	}
	for _, order := range Orders {
		if letter == rune(order[0]) {
			p.view.Order, p.first = order, 0
		}
	}
	return false
}

var (
	plainStyle   = tcell.StyleDefault
	troubleStyle = plainStyle.Foreground(tcell.ColorMaroon).Bold(true)
	barStyle     = plainStyle.Foreground(tcell.ColorTeal)
)

func (p *panel) draw() {
	p.screen.Clear()
	defer p.screen.Show()
	if p.update == nil {
		p.screen.PutStr(0, 0, "Reading the counters...")
		return
	}
	width, height := p.screen.Size()
	t := p.view.table(p.update)
	y := 0
	put := func(text string, style tcell.Style) {
		p.screen.PutStrStyled(0, y, padded(text, width), style)
		y++
	}
	put(t.summary, plainStyle.Bold(true))
	for _, line := range t.silent {
		put(line, troubleStyle)
	}
	put(t.header(), plainStyle.Reverse(true))

	p.rows, p.pageSize = len(t.rows), max(1, height-y-1)
	p.first = max(0, min(p.first, p.rows-p.pageSize))
	page := t.rows[p.first:min(p.first+p.pageSize, p.rows)]
	busiest := 0.0
	for _, r := range t.rows {
		busiest = max(busiest, BothWays(r.rate))
	}
	for _, r := range page {
		text, style := t.text(r), plainStyle
		if orZero(r.rate.Errors) > 0 {
			style = troubleStyle
		}
		put(text, style)
		if left := uniseg.StringWidth(text) + 2; busiest > 0 && left < width {
			p.screen.PutStrStyled(left, y-1, strings.Repeat("|", int(BothWays(r.rate)/busiest*float64(width-left))), barStyle)
		}
	}
	y = height - 1
	put(p.footer(len(page)), plainStyle.Reverse(true))
}

func (p *panel) footer(shown int) string {
	state := fmt.Sprintf("%d-%d/%d by %s", min(p.first+1, p.rows), p.first+shown, p.rows, p.view.Order)
	if p.paused {
		state += ", paused"
	}
	return state + " | q quit  h hosts  space pause  t s r e n sort"
}
