package recommend

import (
	"context"

	"gogpu/gogpu/recommend/folder"
)

// StageOptions are for the graph stage.
type StageOptions struct{}

func (StageOptions) check() error { return nil }

type graphStage struct{}

type stageRoom struct{}

func (*stageRoom) begin() {}

func (c *catalog) hasGraph() bool { return false }

func (r *Recommender) buildStages(context.Context, *Options) error { return nil }

func (c *catalog) saveStages(string) error { return nil }

func (c *catalog) loadStages(*folder.Version) error { return nil }

func (k *ranker) scoreByStages()   {}
func (c *catalog) hasStages() bool { return false }
