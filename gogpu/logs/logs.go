// Package logs holds the logger, which is silent unless GOGPU_LOG is set.
package logs

import (
	"os"
	"strings"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// L returns the logger of the process. It writes to standard error.
var L = sync.OnceValue(func() *zap.Logger {
	setting := strings.ToLower(os.Getenv("GOGPU_LOG"))
	switch setting {
	case "", "0", "off", "false":
		return zap.NewNop()
	}
	level, err := zapcore.ParseLevel(setting)
	if err != nil {
		level = zapcore.InfoLevel // "1", "on" and the like
	}
	return at(level)
})

// Warnings is L for a server, whose faults must not pass unseen. It writes them when GOGPU_LOG is not set at all.
func Warnings() *zap.Logger {
	if os.Getenv("GOGPU_LOG") == "" {
		return at(zapcore.WarnLevel)
	}
	return L()
}

func at(level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level)).Named("gogpu")
}
