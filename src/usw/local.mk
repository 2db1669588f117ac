librelay_a_SOURCES += \
	%D%/caller.c %D%/caller.h \
	%D%/ends.h \
	%D%/filler.c %D%/filler.h \
	%D%/gate.c %D%/gate.h \
	%D%/growth.c %D%/growth.h \
	%D%/loan.c %D%/loan.h \
	%D%/message.c %D%/message.h \
	%D%/pacer.c %D%/pacer.h \
	%D%/packer.c %D%/packer.h \
	%D%/path.h \
	%D%/port.c %D%/port.h \
	%D%/receiver.c %D%/receiver.h \
	%D%/sender.c %D%/sender.h \
	%D%/server.c %D%/server.h \
	%D%/session.c %D%/session.h \
	%D%/squeeze.c %D%/squeeze.h \
	%D%/standby.c %D%/standby.h \
	%D%/tcp.c %D%/tcp.h \
	%D%/unpacker.c %D%/unpacker.h \
	%D%/watch.c %D%/watch.h \
	%D%/window.c %D%/window.h \
	%D%/wire.c %D%/wire.h
