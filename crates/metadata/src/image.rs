//! The PE container (II.25), read as it lies in the file. Any machine type is accepted: ReadyToRun
//! images name odd ones, and their IL is complete.

use object::LittleEndian as LE;
use object::pe::{ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64};
use object::read::pe::{ImageNtHeaders, SectionTable, optional_header_magic};

use crate::{Blob, Error, Metadata, MethodBody, Result, Token};

const DEBUG_DIRECTORY: usize = 6;
const CLI_HEADER_DIRECTORY: usize = 14;
const PE32_PLUS_MAGIC: u16 = 0x20B;

#[derive(Clone, Copy, Debug, Default)]
pub struct CliHeader {
    pub machine: u16,
    pub is_64_bit: bool,
    /// See [`crate::flags::image`].
    pub flags: u32,
    /// Nil if the image is a library.
    pub entry_point: Token,
    pub is_ready_to_run: bool,
    resources_rva: u32,
    /// Its address and size.
    debug_directory: (u32, u32),
}

/// What the debug directory says of a portable PDB.
pub enum DebugEntry<'a> {
    PdbId(crate::pdb::PdbId),
    /// Compressed by deflate.
    EmbeddedPdb(&'a [u8]),
}

#[derive(Clone)]
pub struct Image<'a> {
    bytes: &'a [u8],
    sections: SectionTable<'a>,
    header: CliHeader,
    metadata: Metadata<'a>,
    added_code: &'a [(u32, &'a [u8])],
}

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let is_64_bit = optional_header_magic(bytes).map_err(|_| Error::NotPortableExecutable)? == PE32_PLUS_MAGIC;
        let (sections, [(cli_rva, _), debug_directory], machine) =
            if is_64_bit { headers::<ImageNtHeaders64>(bytes) } else { headers::<ImageNtHeaders32>(bytes) }
                .map_err(|_| Error::Truncated("PE header"))?;
        if cli_rva == 0 {
            return Err(Error::NotManaged);
        }
        let file_ends =
            sections.iter().map(|section| section.pe_file_range()).map(|(at, size)| at as usize + size as usize);
        if file_ends.max().is_some_and(|end| end > bytes.len()) {
            return Err(Error::Truncated("file"));
        }
        let data_at = |rva| sections.pe_data_at(bytes, rva).ok_or(Error::BadRva(rva));
        let words = data_at(cli_rva)?.as_chunks::<4>().0.first_chunk::<18>().ok_or(Error::Truncated("CLI header"))?;
        let [_, _, metadata_rva, metadata_size, flags, entry_point, resources_rva, .., native_header, _] =
            words.map(u32::from_le_bytes);
        let root = data_at(metadata_rva)?.get(..metadata_size as usize).ok_or(Error::Truncated("metadata"))?;
        let header = CliHeader {
            machine,
            is_64_bit,
            flags,
            entry_point: Token(entry_point),
            is_ready_to_run: native_header != 0,
            resources_rva,
            debug_directory,
        };
        Ok(Self { bytes, sections, header, metadata: Metadata::parse(root)?, added_code: &[] })
    }

    /// For a module that was built in memory: it has no sections, so no address is valid.
    pub fn without_file(metadata: Metadata<'a>) -> Self {
        Self { bytes: &[], sections: SectionTable::default(), header: CliHeader::default(), metadata, added_code: &[] }
    }

    /// The same file with [merged](crate::edit) metadata.
    pub fn edited(&self, metadata: Metadata<'a>, added_code: &'a [(u32, &'a [u8])]) -> Self {
        Self { metadata: metadata.in_place_of(&self.metadata), added_code, ..*self }
    }

    /// The IL of each delta, after its address.
    pub fn added_code(&self) -> &'a [(u32, &'a [u8])] {
        self.added_code
    }

    /// The whole file.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn header(&self) -> &CliHeader {
        &self.header
    }

    #[inline]
    pub fn metadata(&self) -> &Metadata<'a> {
        &self.metadata
    }

    /// The MethodDef token of `Main`, if there is one.
    pub fn entry_point(&self) -> Option<Token> {
        Some(self.header.entry_point).filter(|token| !token.is_nil())
    }

    /// The bytes from an address to the end of its section, or of its delta.
    pub fn data_at(&self, rva: u32) -> Result<&'a [u8]> {
        let data = match self.added_code[..self.added_code.partition_point(|code| code.0 <= rva)].last() {
            Some(&(start, code)) => code.get((rva - start) as usize..),
            None => self.sections.pe_data_at(self.bytes, rva),
        };
        data.ok_or(Error::BadRva(rva))
    }

    /// Whether an address lies in a section that the program may write to.
    pub fn is_writable(&self, rva: u32) -> bool {
        self.sections
            .section_containing(rva)
            .is_some_and(|it| it.characteristics.get(LE).contains(object::pe::IMAGE_SCN_MEM_WRITE))
    }

    pub fn method_body(&self, rva: u32) -> Result<MethodBody<'a>> {
        MethodBody::parse(self.data_at(rva)?, rva)
    }

    /// Damaged entries are left out.
    pub fn debug_entries(&self) -> Vec<DebugEntry<'a>> {
        let (rva, size) = self.header.debug_directory;
        let directory = self.data_at(rva).ok().and_then(|data| data.get(..size as usize)).unwrap_or_default();
        let entry = |words: &[[u8; 4]; 7]| {
            let [_, stamp, _, kind, size, _, offset] = words.map(u32::from_le_bytes);
            match (kind, self.bytes.get(offset as usize..)?.get(..size as usize)?) {
                (2, [b'R', b'S', b'D', b'S', rest @ ..]) => {
                    [rest.get(..16)?, &stamp.to_le_bytes()].concat().try_into().ok().map(DebugEntry::PdbId)
                }
                (17, [b'M', b'P', b'D', b'B', _, _, _, _, rest @ ..]) => Some(DebugEntry::EmbeddedPdb(rest)),
                _ => None,
            }
        };
        directory.as_chunks().0.as_chunks().0.iter().filter_map(entry).collect()
    }

    /// The embedded resource at the offset that a ManifestResource row gives.
    pub fn resource(&self, offset: u32) -> Result<&'a [u8]> {
        let mut data = Blob::new(self.data_at(self.header.resources_rva.saturating_add(offset))?);
        data.u32().and_then(|length| data.bytes(length as usize)).map_err(|_| Error::Truncated("resource"))
    }
}

/// The sections, the addresses and sizes of the CLI header and the debug directory, and the machine type.
type Headers<'a> = (SectionTable<'a>, [(u32, u32); 2], u16);

fn headers<Pe: ImageNtHeaders>(bytes: &[u8]) -> object::Result<Headers<'_>> {
    let mut offset = ImageDosHeader::parse(bytes)?.nt_headers_offset().into();
    let (nt_headers, directories) = Pe::parse(bytes, &mut offset)?;
    let places = [CLI_HEADER_DIRECTORY, DEBUG_DIRECTORY]
        .map(|index| directories.get(index).map_or((0, 0), |it| it.address_range()));
    Ok((nt_headers.sections(bytes, offset)?, places, nt_headers.file_header().machine.get(LE).0))
}
