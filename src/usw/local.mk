librelay_a_SOURCES += \
	%D%/session/compress.c %D%/session/compress.h \
	%D%/session/exchange.c %D%/session/exchange.h \
	%D%/session/flow/pacer.c %D%/session/flow/pacer.h \
	%D%/session/flow/stream_count.c %D%/session/flow/stream_count.h \
	%D%/session/flow/window.c %D%/session/flow/window.h \
	%D%/session/message.c %D%/session/message.h \
	%D%/session/packer.c %D%/session/packer.h \
	%D%/session/probe_data.c %D%/session/probe_data.h \
	%D%/session/progress.c %D%/session/progress.h \
	%D%/session/receiver.c %D%/session/receiver.h \
	%D%/session/send_buffer.c %D%/session/send_buffer.h \
	%D%/session/sender.c %D%/session/sender.h \
	%D%/session/session.c %D%/session/session.h \
	%D%/session/source_sink.h \
	%D%/session/standby.c %D%/session/standby.h \
	%D%/session/unpacker.c %D%/session/unpacker.h \
	%D%/zmq/auth.c %D%/zmq/auth.h \
	%D%/zmq/caller.c %D%/zmq/caller.h \
	%D%/zmq/listener.c %D%/zmq/listener.h \
	%D%/zmq/server.c %D%/zmq/server.h \
	%D%/zmq/socket.c %D%/zmq/socket.h
